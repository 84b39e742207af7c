
// These replace inferno's functions of the same names. They follow `name_parts::fitted`.
function fitted_label(name, plain, room) {
    if (room < 3) return "";
    if (name.length <= room) return name;
    const words = plain.split("::");
    const last = Math.max(0, words.findLastIndex((word) => !word.startsWith("{")));
    for (let first = 0; first <= last; first++) {
        const label = words.slice(first).join("::");
        if (label.length <= room) return label;
    }
    return words.slice(last).join("::").slice(0, room - 1) + "\u2026";
}
function update_text(frame) {
    const box = find_child(frame, "rect").attributes;
    const text = find_child(frame, "text");
    const pixels = frames.attributes.width.value / 100;
    const name = find_child(frame, "title").textContent.replace(/(_\[k\])? \([^(]*\)$/, "");
    const room = (parseFloat(box.width.value) * pixels - 3) / (known_font_width || fontsize * fontwidth);
    text.attributes.x.value = format_percent(parseFloat(box.x.value) + 3 / pixels);
    text.textContent = fitted_label(name, text.getAttribute("data-plain") ?? name, Math.floor(room));
}
function update_text_for_elements(elements) {
    for (const frame of Array.from(elements)) update_text(frame);
}
