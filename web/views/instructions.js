// The selected function's instructions under their source lines, each with its share.

import { el } from "./dom.js";
import { remark } from "./parts.js";
import { codeRow, codeTable, sourceOf } from "./source.js";
import { jointCost, locationCosts } from "../analysis/annotation.js";
import { quoted } from "../text.js";

/** @import { Cost } from "../analysis/annotation.js" */
/** @import { Page } from "./parts.js" */

const MOST_INSTRUCTIONS = 600;
const MOST_ADDRESSES = 100;

/** @param {Page} page */
export function instructionsPane(page) {
    const { profile, selection, fn } = page;
    const [family, func, listing] = [profile.family(fn), profile.functions[fn], profile.listings?.get(fn)];
    const [costs, whole] = [locationCosts(selection, family), jointCost(selection, (other) => family.has(other)).total];
    const all = (listing?.instructions ?? []).map((instruction) => {
        const parts = instruction.locations.flatMap((location) => costs.get(location) ?? []);
        instruction.locations.forEach((location) => costs.delete(location));
        const sum = (/** @type {keyof Cost} */ key) => parts.reduce((sum, part) => sum + part[key], 0);
        return { ...instruction, cost: parts.length > 0 ? { self: sum("self"), total: sum("total") } : undefined };
    });
    const isCut = all.length > MOST_INSTRUCTIONS;
    const ranked = [...all.keys()]
        .filter((at) => all[at].cost)
        .sort((a, b) => (all[b].cost?.total ?? 0) - (all[a].cost?.total ?? 0));
    const near = new Set(
        ranked.slice(0, MOST_INSTRUCTIONS / 6).flatMap((at) => [at - 4, at - 3, at - 2, at - 1, at, at + 1]),
    );
    // Without a cost, they are the instructions of another build.
    const rows = (ranked.length > 0 ? all : []).flatMap((instruction, at) => {
        if (isCut && !near.has(at)) return [];
        const { file, line, cost, address, text } = instruction;
        const isApart = at > 0 && (instruction.isAfterGap || (isCut && !near.has(at - 1)));
        const startsLine = line > 0 && (at === 0 || isApart || all[at - 1].line !== line || all[at - 1].file !== file);
        const source = startsLine && `${profile.place(instruction)}  ${sourceOf(page, file)?.text[line]?.trim() ?? ""}`;
        return [
            ...(isApart ? [codeRow(undefined, whole, "⋯", "")] : []),
            ...(source ? [codeRow(undefined, whole, "", el("i", {}, source))] : []),
            codeRow(cost, whole, address, text),
        ];
    });
    // What is left of `costs` is in no listed instruction.
    const rest = [...costs].sort((a, b) => b[1].total - a[1].total).slice(0, MOST_ADDRESSES);
    const command = `pmcprof annotate --asm ${quoted(func.plainName)}`;
    const whyNot = !profile.listings
        ? "The page was written with --no-source, so it has only the addresses."
        : (listing?.problem ??
          (listing
              ? "These addresses are of another build, or outside the function's symbol."
              : `The page has the instructions of only the hottest functions. For this one, run: ${command}`));
    return [
        rows.length > 0 && remark("A sample often lands on the instruction after the costly one."),
        rows.length > 0 && codeTable("Instructions", func.module, rows),
        isCut && remark(`Only the costliest instructions are shown; ${command} has all.`),
        rest.length > 0 && remark(whyNot),
        rest.length > 0 &&
            codeTable(
                "Addresses",
                func.module,
                rest.map(([location, cost]) => codeRow(cost, whole, profile.addresses[location], "")),
            ),
    ];
}
