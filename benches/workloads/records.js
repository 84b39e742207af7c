// Optimized JavaScript, the interpreter, regular expressions, built-ins and the collector.
function round(seed) {
  const records = Array.from({ length: 20000 }, (_, index) => ({ name: String((index * 7919 + seed) % 10007), index }));
  const copy = JSON.parse(JSON.stringify(records)).filter((record) => /[1-4]+7/.test(record.name) || record.index % 2);
  copy.sort((a, b) => (a.name < b.name ? -1 : 1));
  return new Map(copy.map((record) => [record.name, record])).size;
}

for (let seed = 0; seed < 80; seed++) round(seed);
