// figures.js "FILES" FRAGMENT...: under each choice, page.html has the figures that the command line gives for FILES.
const assert = require("node:assert/strict");
const { goTo, inBrowser, rowsOf, sh } = require("./page.js");

const [files, ...fragments] = process.argv.slice(2);
const SWITCHES = ["own", "collapse-recursion", "no-inline", "idle"];

const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;
const sorted = (rows) => rows.map((row) => JSON.stringify(row)).sort();
const rounded = (figure) => Number(figure.toPrecision(6));

function flagsOf(fragment) {
    const pairs = [...new URLSearchParams(fragment)].filter(([key]) => key !== "function");
    const flag = ([key, value]) =>
        SWITCHES.includes(key) ? `--${key}` : `--${key.replace("cost", "sort")} ${quoted(value)}`;
    return pairs.map(flag).join(" ");
}

async function compareFunctions(page, fragment) {
    const report = JSON.parse(sh(`pmcprof report --format json ${flagsOf(fragment)} ${files}`));
    await goTo(page, `view=functions&${fragment}`);
    const expected = report.functions.filter((row) => row.total_weight > 0 || row.calls !== null);
    assert.ok(expected.length > 0, "the choice leaves nothing to compare");
    const part = (weight, row) => (weight === null ? null : rounded(weight / row.total_weight || 0));
    const shown = (part) => (part === undefined ? null : rounded(part));
    assert.deepEqual(
        sorted(
            (await rowsOf(page, "Functions")).map((row) => [
                row.fullName,
                row.module,
                row.self,
                row.total,
                rounded(row.margin),
                row.calls ?? null,
                shown(row.waiting),
                shown(row.ready),
            ]),
        ),
        sorted(
            expected.map((row) => [
                row.full_name,
                row.module,
                row.self_weight,
                row.total_weight,
                rounded(row.margin),
                row.calls,
                part(row.total_waiting, row),
                part(row.total_ready, row),
            ]),
        ),
    );
    const { samples, weight } = report.events.find(({ name }) => name === report.event);
    assert.deepEqual(await page.locator(".total").evaluate(({ dataset }) => [+dataset.samples, +dataset.weight]), [
        samples - report.hidden.samples,
        weight - report.hidden.weight,
    ]);
    if (report.waits.length === 0) return;

    await goTo(page, `view=waits&${fragment}`);
    const waits = await page.locator("[aria-label=Waits] > li").evaluateAll((entries) =>
        entries.map((entry) => {
            const holders = [...entry.querySelectorAll("[data-verb='held by']:has(button)")];
            const { kind, weight, threads } = entry.dataset;
            return [
                entry.querySelector(".headline .place")?.textContent ?? null,
                kind,
                +weight,
                +threads,
                holders.map((holder) => +holder.dataset.weight),
            ];
        }),
    );
    const notable = (wait) => wait.holders.map(({ weight }) => weight).filter((weight) => weight >= 0.03 * wait.weight);
    assert.deepEqual(
        sorted(waits),
        sorted(
            report.waits.map((wait) => [
                wait.line && `${wait.file}:${wait.line}`,
                wait.kind,
                wait.weight,
                wait.threads,
                notable(wait),
            ]),
        ),
    );
}

async function compareCode(page, fragment, name) {
    for (const [pane, flag] of [
        ["source", ""],
        ["instructions", "--asm"],
    ]) {
        await goTo(page, `pane=${pane}&${fragment}`);
        const text = sh(`pmcprof annotate ${flag} ${flagsOf(fragment)} ${quoted(name)} ${files}`);
        const expected = [...text.matchAll(/^([ \d.]{6})  ([ \d.]{6}\d) +([\da-f]+)  (.*)$/gm)].map((cells) =>
            cells.slice(1).map((cell) => cell.trim()),
        );
        assert.ok(expected.length > 0, text);
        const rows = await page
            .locator(".code .sampled")
            .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim())));
        // Rust rounds a tie to the even digit, and JavaScript away from zero.
        const isClose = (shown, printed) => Math.abs(parseFloat(shown || 0) - parseFloat(printed || 0)) < 0.11;
        assert.deepEqual(
            rows.filter((row) => row[2]).map((row) => row.slice(2)),
            expected.map((row) => row.slice(2)),
        );
        expected.forEach((row, at) =>
            assert.ok(isClose(rows[at][0], row[0]) && isClose(rows[at][1], row[1]), `${rows[at]} against ${row}`),
        );
    }
}

async function compareChanges(page, fragment) {
    const diff = JSON.parse(sh(`pmcprof diff --format json ${flagsOf(fragment)} ${files}`));
    await goTo(page, `view=changes&${fragment}`);
    const inOrder = (rows) => rows.sort((a, b) => (a[0] < b[0] ? -1 : 1));
    const assertClose = (shown, printed) => {
        assert.deepEqual(
            shown.map((row) => row[0]),
            printed.map((row) => row[0]),
        );
        shown.forEach((row, at) =>
            row
                .slice(1)
                .forEach((figure, column) =>
                    assert.ok(
                        Math.abs(figure - printed[at][column + 1]) <= 1e-5 * figure,
                        `${row} against ${printed[at]}`,
                    ),
                ),
        );
    };
    assertClose(
        inOrder(
            (await rowsOf(page, "Changes")).map((row) => [
                `${row.fullName} ${row.module} ${row.text.verdict.slice(-5)} ${Math.round(row.old)}`,
                row.old,
                row.new,
                row.margin,
            ]),
        ),
        inOrder(
            diff.functions.map((row) => [
                `${row.full_name} ${row.module} ${row.verdict.slice(-5)} ${Math.round(row.old)}`,
                row.old,
                row.new,
                row.margin,
            ]),
        ),
    );
    assertClose(
        await page
            .locator("[aria-label='Per run'] > li")
            .evaluateAll((rows) => rows.map(({ dataset }) => ["", +dataset.old, +dataset.new, +dataset.margin])),
        [diff.total, diff.elapsed].filter(Boolean).map((row) => ["", row.old, row.new, row.margin]),
    );
    assert.deepEqual(
        sorted((await rowsOf(page, "Changed calls")).map((row) => [row.fullName, row.change])),
        sorted((diff.calls ?? []).map((row) => [row.full_name, row.change])),
    );
}

inBrowser(async (open) => {
    const page = await open("page.html");
    const isComparison = (await page.getByRole("tab", { name: "Changes" }).count()) > 0;
    for (const fragment of fragments) {
        console.log(`comparing #${fragment}`);
        const name = new URLSearchParams(fragment).get("function");
        await (name
            ? compareCode(page, fragment, name)
            : (isComparison ? compareChanges : compareFunctions)(page, fragment));
    }
});
