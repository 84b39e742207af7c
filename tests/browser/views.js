// Goes through the views of page.html as a reader would. It is of `owners spike`, and then `tasks threads`.
const assert = require("node:assert/strict");
const { goTo, inBrowser, rowsOf, stateOf } = require("./page.js");

const ROW_HEIGHT = 19;
const names = (rows) => rows.map((row) => row.name);
const press = async (page, ...keys) => {
    for (const key of keys) await page.keyboard.press(key);
};
const waitForText = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

async function withTheMouse(page) {
    const hottest = await page.locator("[aria-label='Your hottest functions'] > li").allInnerTexts();
    assert.match(hottest[0], /app::clear\(long\)\n8,000, most at owners\.cpp:14 in .*memset/);
    assert.match(await page.locator(".header").innerText(), /owners spike[^]*samples of page-faults/);

    await page.getByRole("button", { name: "app::clear(long)" }).first().click();
    assert.match(await page.locator(".hottest").innerText(), /100\.0%\s+14\s+memset\(.*IN LIBC/);
    assert.match(await page.locator(".flame .status").innerText(), /^8,000, .*: app::clear\(long\) in owners$/);
    await page.getByRole("tab", { name: "Instructions" }).click();
    assert.match(await page.locator(".hottest").innerText(), /memset/);
    await page.getByRole("tab", { name: "Callers and callees" }).click();
    assert.deepEqual(
        (await rowsOf(page, "Callers")).map((row) => [row.name, row.weight]),
        [["app::load()", 8000]],
    );
    await page.locator("[aria-label=Callers]").getByRole("button").click();
    assert.deepEqual(
        (await rowsOf(page, "Callees")).map((row) => [row.name, row.weight]),
        [
            ["app::clear(long)", 8000],
            ["app::number(long)", 3000],
        ],
    );

    await page.getByRole("tab", { name: "Functions" }).click();
    assert.equal(await page.locator(".main .selected button").innerText(), "app::load()");
    await page.getByRole("button", { name: "Total", exact: true }).click();
    const totals = (await rowsOf(page, "Functions")).map((row) => row.total);
    assert.deepEqual(
        totals,
        totals.toSorted((a, b) => b - a),
    );
    await page.getByRole("button", { name: "Root" }).click();
    await page.getByLabel("Own code").check();
    assert.deepEqual(names(await rowsOf(page, "Functions")), ["app::load()", "app::clear(long)", "app::number(long)"]);
    assert.equal(await page.locator(".filters code").innerText(), "pmcprof report --root 'app::load()' --own");

    await page.getByRole("tab", { name: "Flame graph" }).click();
    const canvas = page.locator(".flame canvas");
    const { width } = await canvas.boundingBox();
    // Below the root come the process and app::load, and then 8,000 faults beside 3,000.
    const box = (part, row) => ({ position: { x: part * width, y: (row + 0.5) * ROW_HEIGHT } });
    await canvas.click(box(8 / 11 - 0.01, 3));
    assert.equal(stateOf(page).function, "app::clear(long)");
    await canvas.dblclick(box(8 / 11 + 0.01, 3));
    await canvas.hover(box(0.01, 3));
    await waitForText(page, ".flame .status", "3,000, 27.3%: app::number(long)");
    await page.getByRole("tab", { name: "Bottom-up" }).click();
    await canvas.hover(box(0.9, 2));
    await waitForText(page, ".flame .status", "3,000, 27.3%: app::load()");
}

async function backAndLinks(page, open) {
    const copy = await open("page.html", new URL(page.url()).hash.slice(1));
    assert.equal(await copy.locator(".side").innerText(), await page.locator(".side").innerText());
    assert.equal(await copy.getByRole("tab", { selected: true }).first().innerText(), "Callers and callees");
    await page.getByRole("button", { name: "Clear all" }).click();
    await page.locator(".chip").waitFor({ state: "detached" });
    await page.goBack();
    await waitForText(page, ".total", "11,000 events");
    assert.ok(await page.getByLabel("Own code").isChecked());

    await goTo(page, "function=absent&time=soon&focus=APP&hide=(&event=none&zoom=zz.1&view=none&sort=none");
    assert.equal(await page.locator(".problem").count(), 5);
    await page.getByRole("button", { name: "Clear all filters" }).click();
    await page.locator(".flame canvas").waitFor();
}

async function timeAndThreads(page) {
    await goTo(page, "view=functions&own=1");
    const axis = await page.locator(".axis").boundingBox();
    const drag = async (from, to) => {
        await page.mouse.move(axis.x + from * axis.width, axis.y + 25);
        await page.mouse.down();
        await page.mouse.move(axis.x + to * axis.width, axis.y + 25, { steps: 3 });
        await page.mouse.up();
    };
    // The script sleeps between its two programs for most of its time.
    await drag(0.5, -0.01);
    assert.match(stateOf(page).time, /^0s\.\.\d\.\d+s$/);
    const early = names(await rowsOf(page, "Functions"));
    await drag(0.5, 1.01);
    const late = names(await rowsOf(page, "Functions"));
    assert.deepEqual(
        [early, late].map((found) => [found.includes("app::load()"), found.includes("large")]),
        [
            [true, false],
            [false, true],
        ],
    );
    await page.getByRole("button", { name: "Zoom in" }).click();
    assert.notEqual(await page.locator(".axis span").first().innerText(), "0 s");
    await drag(0.5, 0.5);
    assert.equal(stateOf(page).time, undefined);

    await page.locator(".track button", { hasText: "tasks" }).first().click();
    assert.equal((await rowsOf(page, "Functions"))[0].name, "large");
    assert.equal(await page.getByLabel("Thread", { exact: true }).inputValue(), `tid=${stateOf(page).tid}`);
    await page.getByLabel("Process").selectOption({
        label: await page
            .locator("option", { hasText: /^tasks \(\d/ })
            .first()
            .textContent(),
    });
    assert.deepEqual(names(await rowsOf(page, "Functions")).slice(0, 3), ["large", "medium", "small"]);
    await page.getByLabel("Event").selectOption({ index: 1 });
    await waitForText(page, ".header", "samples of cpu-clock");
}

async function withTheKeyboard(page) {
    const tabTo = async (selector) => {
        for (
            let presses = 0;
            !(await page.evaluate((selector) => document.activeElement.matches(selector), selector));
            presses++
        ) {
            assert.ok(presses < 30, `Tab doesn't reach ${selector}`);
            await press(page, "Tab");
        }
    };
    await press(page, "/", ..."APP::NU", "Enter");
    await waitForText(page, ".side h2", "1 function found");
    await press(page, "Enter");
    assert.match(await page.locator(".hottest").innerText(), /IN A HEADER/);
    await press(page, "Escape", "Escape");
    assert.deepEqual(stateOf(page), {});

    await tabTo("summary");
    await press(page, "Enter");
    await page.locator(".menu input:focus").waitFor();
    await press(page, ..."app::(", "Enter");
    assert.deepEqual(stateOf(page), {});
    await press(page, ..."load)", "Enter");
    assert.deepEqual(stateOf(page), { focus: "app::(load)" });
    await tabTo(".timeline input");
    await press(page, ..."0..900ms", "Enter");
    await waitForText(page, ".chip", "900ms");

    await tabTo(".flame canvas");
    for (let presses = 0; stateOf(page).function !== "app::clear(long)"; presses++) {
        assert.ok(presses < 15, "the arrow keys don't reach app::clear");
        await press(page, "ArrowDown");
    }
    await press(page, "ArrowRight", "Enter");
    assert.equal(stateOf(page).function, "app::number(long)");
    const { zoom } = stateOf(page);
    await press(page, "Backspace");
    assert.equal(stateOf(page).zoom, zoom.replace(/\.\w+$/, ""));
    await press(page, "Shift+Tab", "Shift+Tab");
    await tabTo(".main [role=tab]");
    await press(page, "End", "Enter");
    await tabTo(".main tbody button");
    await press(page, "Home", "Enter");
    assert.match(stateOf(page).function, /memset/);
    assert.match(await page.evaluate(() => document.activeElement.textContent), /memset/);
    assert.deepEqual(
        (await rowsOf(page, "Reached from your code")).map((row) => [row.text.line, row.weight]),
        [["owners.cpp:14", 8000]],
    );
}

async function onAPhoneInTheDark(page) {
    for (const fragment of ["", "view=functions&function=main&pane=source", "view=bottom-up&own=1&time=0s..0.5s"]) {
        await goTo(page, fragment);
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, fragment);
    }
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(18, 22, 29)");
    await page.locator(".flame canvas").tap({ position: { x: 20, y: 1.5 * ROW_HEIGHT } });
    await page.locator(".flame").getByRole("button", { name: "Zoom in" }).tap();
    assert.ok(stateOf(page).zoom && stateOf(page).function === "app::clear(long)");
}

inBrowser(async (open) => {
    const page = await open("page.html");
    await withTheMouse(page);
    await backAndLinks(page, open);
    await timeAndThreads(page);
    await withTheKeyboard(await open("page.html"));
    await onAPhoneInTheDark(
        await open("page.html", "", { viewport: { width: 375, height: 700 }, hasTouch: true, colorScheme: "dark" }),
    );
});
