// How sure one can be that a cost has changed. It follows `src/report/analysis/statistics.rs`.

/** @import { Change } from "../data.js" */

/** @typedef {{ costs: number[], sampleWeight: number }} Observations What one function cost in each run of one profile. */

/**
 * The point beyond which a distribution has `tail` of its mass.
 * @param {(x: number) => number} tailBeyond For x from 0 on.
 * @param {number} tail
 */
function quantile(tailBeyond, tail) {
    let [low, high] = [0, 1];
    while (tailBeyond(high) > tail) [low, high] = [high, 2 * high];
    while (high - low > 1e-9 * high) {
        const middle = (low + high) / 2;
        if (tailBeyond(middle) > tail) low = middle;
        else high = middle;
    }
    return high;
}

/** @param {number} x */
function normalTail(x) {
    const density = Math.exp((-x * x) / 2) / Math.sqrt(2 * Math.PI);
    if (x > 3) {
        // Laplace's continued fraction, which keeps its precision far out.
        let fraction = x;
        for (let step = 40; step > 0; step--) fraction = x + step / fraction;
        return density / fraction;
    }
    let sum = 0;
    for (let [term, odd] = [x, 1]; term > 1e-17; odd += 2, term *= (x * x) / odd) sum += term;
    return 0.5 - density * sum;
}

/**
 * Stirling's series, after enough steps up for it to be precise.
 * @param {number} x
 * @returns {number}
 */
function logGamma(x) {
    if (x < 15) return logGamma(x + 1) - Math.log(x);
    return (
        (x - 0.5) * Math.log(x) -
        x +
        Math.log(2 * Math.PI) / 2 +
        1 / (12 * x) -
        1 / (360 * x ** 3) +
        1 / (1260 * x ** 5)
    );
}

/**
 * Student's distribution. Its tail is half the regularized incomplete beta function, here by its hypergeometric series.
 * @param {number} freedom
 */
function studentTail(freedom) {
    const logBeta = logGamma(freedom / 2) + logGamma(0.5) - logGamma(freedom / 2 + 0.5);
    /** @type {(x: number, a: number, b: number) => number} */
    const beta = (x, a, b) => {
        let sum = 0;
        for (let [term, n] = [1, 0]; term > 1e-15 * sum; term *= (x * (a + b + n)) / (a + 1 + n), n++) sum += term;
        return (Math.exp(a * Math.log(x) + b * Math.log1p(-x) - logBeta) * sum) / a;
    };
    return (/** @type {number} */ t) => {
        const x = freedom / (freedom + t * t);
        return (t > 2 ? beta(x, freedom / 2, 0.5) : 1 - beta(1 - x, 0.5, freedom / 2)) / 2;
    };
}

/** @param {Observations} side */
function moments({ costs, sampleWeight }) {
    const runs = costs.length;
    const mean = costs.reduce((sum, cost) => sum + cost, 0) / runs;
    return {
        runs,
        mean,
        sampleWeight,
        variance: costs.reduce((sum, cost) => sum + (cost - mean) ** 2, 0) / (runs - 1),
    };
}

/**
 * The interval misses the true change with a probability of at most `risk`.
 * @param {Observations[]} sides The old and the new.
 * @param {number} risk
 * @returns {Change}
 */
export function changeBetween(sides, risk) {
    const [old, now] = sides.map(moments);
    // A side with few samples or none would seem certain, so its error is based on at least the mean of both.
    const sampling = [old, now].map(
        (side) => (side.sampleWeight * Math.max(side.mean, (old.mean + now.mean) / 2)) / side.runs,
    );
    const fromSampling = quantile(normalTail, risk / 2) * Math.sqrt(sampling[0] + sampling[1]);
    // Welch's interval. A single run is taken to vary as the other side's runs do.
    const [a, b] = [old.variance / old.runs, now.variance / now.runs];
    const [variance, freedom] =
        old.runs > 1 && now.runs > 1
            ? [a + b, (a + b) ** 2 / (a ** 2 / (old.runs - 1) + b ** 2 / (now.runs - 1))]
            : [(old.runs > 1 ? old : now).variance * (1 / old.runs + 1 / now.runs), old.runs + now.runs - 2];
    const fromSpread = variance > 0 && freedom > 0 ? quantile(studentTail(freedom), risk / 2) * Math.sqrt(variance) : 0;
    // A few runs can agree by luck, so their spread never counts as less than the sampling error.
    return { old: old.mean, new: now.mean, margin: Math.max(fromSampling, fromSpread) };
}

/** @param {Change} change */
export function verdictOf(change) {
    if (Math.abs(change.new - change.old) <= change.margin) return "noise";
    return change.new > change.old ? "worse" : "better";
}
