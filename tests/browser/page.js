// Opens pages in Chromium. A test fails if one logs an error or asks for anything.
const assert = require("node:assert/strict");
const { execSync } = require("node:child_process");
const path = require("node:path");
const { chromium } = require("playwright-core");

exports.sh = (script) => execSync(script, { maxBuffer: 1 << 30, stdio: ["ignore", "pipe", "pipe"] }).toString();

/** `test` gets a function that opens a file. */
exports.inBrowser = async (test) => {
    const executablePath = exports.sh("command -v chromium").trim();
    const browser = await chromium.launch({ executablePath, args: ["--disable-gpu"] });
    const faults = [];
    const open = async (file, fragment = "", options = {}) => {
        const url = `file://${path.resolve(file)}`;
        const page = await browser.newPage({ viewport: { width: 1366, height: 768 }, ...options });
        page.on("console", (message) => ["error", "warning"].includes(message.type()) && faults.push(message.text()));
        page.on("pageerror", (error) => faults.push(error.stack));
        page.on(
            "request",
            (request) => request.url().split("#")[0] !== url && faults.push(`asked for ${request.url()}`),
        );
        page.on("dialog", (dialog) => faults.push(`showed ${dialog.message()}`) && dialog.dismiss());
        await page.goto(`${url}#${fragment}`);
        await page.waitForSelector("main, .empty");
        return page;
    };
    try {
        await test(open, faults);
        assert.deepEqual(faults, []);
    } catch (error) {
        console.error(error, faults);
        process.exitCode = 1;
    }
    await browser.close();
};

/** As if it were pasted into the address bar. */
exports.goTo = (page, fragment) =>
    page.evaluate(
        (fragment) =>
            new Promise((done) => {
                const before = location.href;
                addEventListener("hashchange", () => setTimeout(done), { once: true });
                location.hash = fragment;
                if (location.href === before) done();
            }),
        fragment,
    );

exports.stateOf = (page) => Object.fromEntries(new URLSearchParams(new URL(page.url()).hash.slice(1)));

/** All rows of a table, each with its columns' exact figures, and their texts under `text`. */
exports.rowsOf = (page, name) =>
    page.evaluate((name) => {
        const table = () => document.querySelector(`table[aria-label="${name}"]`);
        while (table()?.nextElementSibling) table().nextElementSibling.click();
        return [...(table()?.tBodies[0].rows ?? [])].map((row) => {
            const by = (value) => Object.fromEntries([...row.cells].map((cell) => [cell.dataset.column, value(cell)]));
            const figure = ({ dataset }) =>
                isNaN(Number(dataset.value)) ? (dataset.value ?? null) : Number(dataset.value);
            return {
                ...by(figure),
                text: by((cell) => cell.textContent),
                fullName: row.querySelector("button")?.title,
            };
        });
    }, name);
