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
const ROWS_ABOVE = 3;

/** @type {[string, string][]} */
const KINDS = [
    ["own-0", "your code"],
    ["library-0", "libraries"],
    ["kernel-0", "kernel"],
];
/** @type {[string, string][]} */
const VERDICTS = [
    ["worse", "▲ worse"],
    ["better", "▼ better"],
    ["noise", "within noise"],
];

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
        this.trees = page.selection.trees;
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
        const before = this.page === page ? null : this.boxes;
        [this.page, this.boxes] = [page, this.layOut(page.selection, page.state.zoom)];
        const { rows, zoomed } = this.boxes;
        this.sheet.style.height = `${rows.length * ROW_HEIGHT}px`;
        if (before?.zoomed.depth !== zoomed.depth || this.trees !== page.selection.trees) {
            this.scroller.scrollTop = this.firstRow() * ROW_HEIGHT;
        }
        this.trees = page.selection.trees;
        this.followSelection(before !== this.boxes);
        const hasKernel = page.profile.functions.some((func) => func.kind === "kernel");
        fill(
            this.actions,
            this.cursor && this.cursor !== zoomed && button({}, () => this.zoomTo(this.cursor), "Zoom in"),
            zoomed.parent && button({}, () => page.go({ zoom: "" }), "Zoom out"),
            legend(page.changes ? VERDICTS : KINDS.slice(0, hasKernel ? 3 : 2)),
        );
        this.paint();
    }

    /** The row to show at the top. A runtime's start-up can be deep enough to push the user's code out of view. */
    firstRow() {
        const { rows, zoomed } = this.boxes;
        if (zoomed.parent || this.isBottomUp) return Math.max(0, zoomed.depth - ROWS_ABOVE);
        const ownWidth = (/** @type {Box} */ box) =>
            this.page.profile.functions[box.fn]?.kind === "own" ? box.width : 0;
        const first = rows.findIndex((row) => row.reduce((sum, box) => sum + ownWidth(box), 0) > 0.3);
        return first > 3 * ROWS_ABOVE ? first - ROWS_ABOVE : 0;
    }

    /**
     * Keeps the cursor on its box, or moves it to the widest box of a function that another view has selected.
     * @param {boolean} hasNewBoxes
     */
    followSelection(hasNewBoxes) {
        const [{ rows }, { profile, fn }, old] = [this.boxes, this.page, this.cursor];
        if (hasNewBoxes) this.hovered = null;
        if (hasNewBoxes && old) {
            this.cursor = rows[old.depth]?.find((box) => box.fn === old.fn && pathOf(box) === pathOf(old)) ?? null;
        }
        const func = this.cursor && profile.functions[this.cursor.fn];
        if (fn === (func && isCode(func) ? this.cursor?.fn : -1)) return;
        const boxes = rows.flat().filter((box) => box.fn === fn && box.parent);
        this.cursor = boxes.sort((a, b) => b.width - a.width)[0] ?? null;
        if (this.cursor) this.scrollTo(this.cursor.depth);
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
