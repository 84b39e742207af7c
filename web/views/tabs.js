import { button, el, withArrowKeys } from "./dom.js";

/**
 * @param {string} label
 * @param {[string, string][]} tabs Keys and titles.
 * @param {string} chosen
 * @param {(key: string) => void} choose
 */
export function tabBar(label, tabs, chosen, choose) {
    const buttons = tabs.map(([key, title]) =>
        button({ role: "tab", "aria-selected": String(key === chosen) }, () => choose(key), title),
    );
    return withArrowKeys(el("div", { class: "tabs", role: "tablist", "aria-label": label }, buttons));
}
