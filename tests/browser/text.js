// text.js FILE FRAGMENT...: prints the page's text under each fragment, and checks that it can't ask for anything.
const assert = require("node:assert/strict");
const { goTo, inBrowser } = require("./page.js");

const [file, ...fragments] = process.argv.slice(2);

inBrowser(async (open, faults) => {
    const page = await open(file);
    for (const fragment of fragments) {
        await goTo(page, fragment);
        console.log(await page.locator("body").innerText());
        assert.equal(await page.locator("img, svg, iframe, a, body script").count(), 0);
    }
    assert.deepEqual(faults, []);
    // Without a policy, this would succeed.
    assert.equal(
        await page.evaluate(() =>
            fetch("data:,").then(
                () => "loaded",
                () => "refused",
            ),
        ),
        "refused",
    );
    await page.close();
    assert.match(faults.splice(0).join(), /Content Security Policy/);
});
