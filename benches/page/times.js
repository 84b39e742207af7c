// times.js PAGE [FOLDED]: the milliseconds until the page is drawn and until it has answered each action.
const { inBrowser } = require("../../tests/browser/page.js");

const ROUNDS = 5;
const [file, folded] = process.argv.slice(2);

const median = (values) => Math.round(values.sort((a, b) => a - b)[values.length >> 1]);
const painted = (page) =>
    page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now())))));

/** From the first event of this type to the end of the next frame. */
async function answer(page, type, act) {
    await page.evaluate((type) => {
        window.answered = new Promise((done) => {
            const finish = (start) => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
            addEventListener(type, () => finish(performance.now()), { once: true, capture: true });
        });
    }, type);
    // A reader pauses between two actions.
    await page.waitForTimeout(300);
    await act();
    return page.evaluate(() => window.answered);
}

async function round(open) {
    const page = await open(file);
    const times = { drawn: await painted(page) };
    const click = (locator) => answer(page, "click", () => locator.click());
    const drag = async (from, to) => {
        const { x, y, width } = await page.locator(".axis").boundingBox();
        await page.mouse.move(x + from * width, y + 25);
        await page.mouse.down();
        await page.mouse.move(x + to * width, y + 25);
        return answer(page, "pointerup", () => page.mouse.up());
    };
    const zoom = () =>
        answer(page, "dblclick", () => page.locator(".flame canvas").dblclick({ position: { x: 5, y: 66 } }));
    const samples = await page.locator(".total").innerText();
    times["select a range"] = await drag(0.05, 0.95);
    times["select a function"] = await click(page.locator(".ranking button").first());
    times.zoom = await zoom();
    times["to bottom-up"] = await click(page.getByRole("tab", { name: "Bottom-up" }));
    times["zoom there"] = await zoom();
    times["to the table"] = await click(page.getByRole("tab", { name: "Functions" }));
    times["range, with both"] = await drag(0.1, 0.9);
    times["own code"] = await answer(page, "change", () => page.getByLabel("Own code").check());
    if (folded) {
        page.removeAllListeners();
        await page.goto(`file://${require.resolve("speedscope/dist/release/index.html")}`);
        const start = await painted(page);
        await page.setInputFiles("input[type=file]", folded);
        await page.getByText("Sandwich").waitFor();
        times["speedscope drawn"] = (await painted(page)) - start;
    }
    await page.close();
    return { samples, times };
}

inBrowser(async (open) => {
    const rounds = [];
    while (rounds.length < ROUNDS) rounds.push(await round(open));
    const figures = Object.keys(rounds[0].times).map(
        (action) => `${action} ${median(rounds.map(({ times }) => times[action]))}`,
    );
    console.log(`${rounds[0].samples}; medians in ms: ${figures.join(", ")}`);
});
