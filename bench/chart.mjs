// node bench/chart.mjs
// Draws docs/speed.svg from the rows of docs/performance.md that have a ratio and a target.

import fs from "node:fs";
import { packageRoot } from "../__test__/support/programs.mjs";

const [WIDTH, ROW, TOP, BARS, BAR_WIDTH] = [860, 24, 64, 500, 290];
const [MET, MISSED] = ["#1a7f37", "#bc4c00"];

const rows = fs
  .readFileSync(`${packageRoot}/docs/performance.md`, "utf8")
  .split("\n")
  .map((line) => line.split("|").map((cell) => cell.trim()))
  .filter((cells) => /^[\d.]+x$/.test(cells[5]) && /^\d+x,/.test(cells[6]))
  .map(([, what, , , , ratio, target]) => ({ what: what.replaceAll("`", "").replaceAll("&", "&amp;"), ratio: parseFloat(ratio), target: parseFloat(target) }));

const [least, most] = [0.5, Math.max(...rows.flatMap(({ ratio, target }) => [ratio, target]))];
/** @param {number} ratio */
const xOf = (ratio) => Math.round(BARS + (BAR_WIDTH * Math.log(Math.max(ratio, least) / least)) / Math.log(most / least));
const height = TOP + rows.length * ROW + 12;

const bars = rows.map(({ what, ratio, target }, index) => {
  const y = TOP + index * ROW;
  return `<text x="12" y="${y + 13}">${what}</text>
<rect x="${Math.min(xOf(1), xOf(ratio))}" y="${y + 2}" width="${Math.abs(xOf(ratio) - xOf(1))}" height="14" fill="${ratio >= target ? MET : MISSED}"/>
<path d="M${xOf(target)} ${y}v18" stroke="#000" stroke-width="2"/>
<text x="${WIDTH - 12}" y="${y + 13}" text-anchor="end">${ratio.toFixed(1)}x</text>`;
});

fs.writeFileSync(
  `${packageRoot}/docs/speed.svg`,
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13">
<rect width="${WIDTH}" height="${height}" fill="#fff"/>
<text x="12" y="24" font-weight="bold" font-size="15">How many times as fast as the peer (logarithmic)</text>
<text x="12" y="44">A black mark is the target. Orange bars miss it.</text>
<text x="${xOf(1)}" y="${TOP - 8}" text-anchor="middle">1x</text>
<path d="M${xOf(1)} ${TOP - 4}V${height - 8}" stroke="#888"/>
${bars.join("\n")}
</svg>
`,
);
