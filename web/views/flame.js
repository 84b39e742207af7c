// The flame graph, top-down or bottom-up, for the mouse, a finger and the keyboard.

import { redrawOnChange } from "./canvas.js";
import { button, el, fill } from "./dom.js";
import { paintFlame, ROW_HEIGHT } from "./flame_painter.js";
import { amountAndShare, legend } from "./parts.js";
import { boxesOf, pathOf } from "../analysis/boxes.js";
import { cached } from "../analysis/cached.js";
import { isCode } from "../analysis/profile.js";

/** @import { Box, Boxes } from "../analysis/boxes.js" */
/** @import { Selection } from "../analysis/selection.js" */
/** @import { Page } from "./parts.js" */

const HELP = "Click to select, double-click to zoom. Arrow keys move, Enter zooms in, Backspace out.";

export class FlameGraph {
    canvas = el("canvas", { tabindex: 0, role: "application", "aria-label": `Flame graph. ${HELP}` });
    sheet = el("div", {}, this.canvas);
    scroller = el("div", { class: "scrolls", tabindex: -1 }, this.sheet);
    status = el("span", { class: "status", "aria-live": "polite" });
    actions = el("span", { class: "actions" });
    element = el("div", { class: "flame" }, this.scroller, el("div", { class: "bar" }, this.status, this.actions));
    /** @type {Box | null} The box that was last clicked or moved to. */
    cursor = null;
    /** @type {Box | null} */
    hovered = null;

    /**
     * @param {Page} page
     * @param {boolean} isBottomUp
     */
    constructor(page, isBottomUp) {
        this.page = page;
        this.isBottomUp = isBottomUp;
        /** @type {Boxes} */
        this.boxes = this.layOut(page.selection, page.state.zoom);
        this.scroller.addEventListener("scroll", () => this.paint());
        this.canvas.addEventListener("mousemove", (event) => this.hover(this.boxAt(event)));
        this.canvas.addEventListener("mouseleave", () => this.hover(null));
        this.canvas.addEventListener("click", (event) => event.detail < 2 && this.select(this.boxAt(event)));
        this.canvas.addEventListener("dblclick", (event) => this.zoomTo(this.boxAt(event)));
        this.canvas.addEventListener("keydown", (event) => this.press(event));
        redrawOnChange(this.scroller, () => this.paint());
    }

    layOut = cached((/** @type {Selection} */ selection, /** @type {string} */ zoom) =>
        boxesOf(selection, this.isBottomUp, zoom),
    );

    /** @param {MouseEvent} event */
    boxAt({ offsetX, offsetY }) {
        const part = offsetX / this.canvas.clientWidth;
        const row = this.boxes.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT)];
        return row?.find((box) => box.left <= part && part < box.left + box.width) ?? null;
    }

    /** @param {Box | null} box */
    hover(box) {
        if (box === this.hovered) return;
        this.hovered = box;
        this.paint();
    }

    /**
     * @param {Box | null} box
     * @param {"replace"} [history]
     */
    select(box, history) {
        const { profile, go } = this.page;
        [this.cursor, this.hovered] = [box, null];
        go({ function: box && box.fn >= 0 && isCode(profile.functions[box.fn]) ? profile.keyOf(box.fn) : "" }, history);
    }

    /** @param {Box | null} box */
    zoomTo(box) {
        if (box) this.page.go({ zoom: pathOf(box) });
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        const { rows, zoomed } = this.boxes;
        const at = this.cursor ?? zoomed;
        const beside = (/** @type {number} */ step) => rows[at.depth][rows[at.depth].indexOf(at) + step];
        const moves = { ArrowUp: at.parent, ArrowDown: at.children[0], ArrowLeft: beside(-1), ArrowRight: beside(1) };
        if (event.altKey || event.ctrlKey || event.metaKey) return;
        if (event.key === "Enter") this.zoomTo(at);
        else if (event.key === "Backspace") this.zoomTo(zoomed.parent);
        else if (event.key in moves) {
            const next = moves[/** @type {keyof moves} */ (event.key)] ?? at;
            this.select(next, this.cursor ? "replace" : undefined);
            this.scrollTo(next.depth);
        } else return;
        event.preventDefault();
    }

    /** @param {number} depth A row that has to be in view. */
    scrollTo(depth) {
        const { scrollTop, clientHeight } = this.scroller;
        this.scroller.scrollTop = Math.min(
            depth * ROW_HEIGHT,
            Math.max(scrollTop, (depth + 2) * ROW_HEIGHT - clientHeight),
        );
    }

    /** @param {Page} page */
    update(page) {
        const [before, { go, changes, profile }] = [this.boxes, page];
        [this.page, this.boxes] = [page, this.layOut(page.selection, page.state.zoom)];
        const { rows, zoomed } = this.boxes;
        this.sheet.style.height = `${rows.length * ROW_HEIGHT}px`;
        if (before !== this.boxes) {
            const [path, depth] = this.cursor ? [pathOf(this.cursor), this.cursor.depth] : ["", -1];
            [this.cursor, this.hovered] = [
                rows[depth]?.find((box) => box.fn === this.cursor?.fn && pathOf(box) === path) ?? null,
                null,
            ];
        }
        const func = this.cursor && profile.functions[this.cursor.fn];
        if (func && isCode(func) ? this.cursor?.fn !== page.fn : page.fn >= 0) {
            // Another view has selected a function, so its widest box is shown.
            const own = rows.flat().filter((box) => box.fn === page.fn && box.parent);
            this.cursor = own.reduce(
                (/** @type {Box | null} */ widest, box) => (widest && widest.width >= box.width ? widest : box),
                null,
            );
            if (this.cursor) this.scrollTo(this.cursor.depth);
        }
        if (before.zoomed.depth !== zoomed.depth) this.scroller.scrollTop = Math.max(0, zoomed.depth - 3) * ROW_HEIGHT;
        const hasKernel = profile.functions.some((func) => func.kind === "kernel");
        /** @type {[string, string][]} */
        const kinds = [
            ["own-0", "your code"],
            ["library-0", "libraries"],
            ["kernel-0", "kernel"],
        ];
        fill(
            this.actions,
            this.cursor && this.cursor !== zoomed && button({}, () => this.zoomTo(this.cursor), "Zoom in"),
            zoomed.parent && button({}, () => go({ zoom: "" }), "Zoom out"),
            legend(
                changes
                    ? [
                          ["worse", "▲ worse"],
                          ["better", "▼ better"],
                          ["noise", "within noise"],
                      ]
                    : kinds.slice(0, hasKernel ? 3 : 2),
            ),
        );
        this.paint();
    }

    paint() {
        const { clientWidth: width, clientHeight, scrollTop: top } = this.scroller;
        const height = Math.min(clientHeight, this.boxes.rows.length * ROW_HEIGHT);
        paintFlame(this.canvas, this.page, this.boxes, { width, height, top, marked: [this.cursor, this.hovered] });
        const [box, { selection, profile }] = [this.hovered ?? this.cursor, this.page];
        const func = box && profile.functions[box.fn];
        const text = box
            ? `${amountAndShare(selection, box.weight)}: ${func ? func.name : "all"}${func?.module ? ` in ${func.module}` : ""}`
            : HELP;
        const cut = this.boxes.isCut && !box ? "The deepest frames aren't drawn: zoom in, or collapse recursion. " : "";
        if (this.status.textContent !== cut + text) this.status.textContent = cut + text;
    }
}
