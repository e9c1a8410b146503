// Draws lines over time with uPlot.

import { byId } from './dom.js';
import { exact, precise } from './figures.js';
import uPlot from './uPlot.esm.js';

const COLOURS = [
	'#1098ad',
	'#f08c00',
	'#845ef7',
	'#37b24d',
	'#e64980',
	'#4c6ef5',
	'#a9743a',
	'#868e96',
];
const HEIGHT = 236;
const FULL_TIME = uPlot.fmtDate('{YYYY}-{MM}-{DD} {HH}:{mm}:{ss}');

// By the least distance between ticks, in seconds.
const TICK_FORMATS = [
	[86400, '{YYYY}-{MM}-{DD}'],
	[3600, '{MM}-{DD} {HH}:{mm}'],
	[60, '{HH}:{mm}'],
	[1, '{HH}:{mm}:{ss}'],
	[0.001, '{mm}:{ss}.{fff}'],
];

let plot = null;
let plotted = null;
let times = [];

export function clearLines() {
	plot?.destroy();
	plot = plotted = null;
}

// PostgreSQL takes zones that browsers do not know, and reads "+05" as west of Greenwich.
export function usableZone(zone) {
	try {
		new Intl.DateTimeFormat('en', { timeZone: zone }).format();
		return /^[a-z]/i.test(zone) ? zone : 'UTC';
	} catch {
		return 'UTC';
	}
}

const dateIn = (zone, seconds) => uPlot.tzDate(new Date(seconds * 1000), zone);
export const timeIn = (zone, seconds) => FULL_TIME(dateIn(zone, seconds));

// A single time stands in the middle of a short axis.
function rangeOfTimes(kind) {
	const [first, last] = [times[0]?.x ?? 0, times.at(-1)?.x ?? 0];
	const margin = first < last ? 0 : kind === 'time' ? 60 : 1;
	return [first - margin, last + margin];
}

function tickValues(kind) {
	if (kind === 'time') return TICK_FORMATS;
	if (kind === 'number') return (_, ticks) => ticks.map(precise);
	return (_, ticks) => ticks.map((tick) => times.find(({ x }) => x === tick)?.time ?? '');
}

// The legend is about one time: that under the cursor, or else the newest.
function legendValue(chart, _value, series, index) {
	const at = index ?? times.length - 1;
	const value = chart.data?.[series]?.[at];
	if (value == null) return '–';
	return series === 0 ? times[at].time : exact(value);
}

// A canvas says nothing to a screen reader.
function describe(chart, { kind, name, zone }) {
	const { min, max } = chart.scales.x;
	const ends = kind === 'time' ? [min, max].map((x) => timeIn(zone ?? 'UTC', x)) : null;
	const [from, to] = ends ?? [times[0]?.time, times.at(-1)?.time];
	chart.ctx.canvas.setAttribute('role', 'img');
	chart.ctx.canvas.setAttribute('aria-label', `${name} from ${from} to ${to}`);
}

function makeOptions(clock, names, size) {
	const grid = { stroke: '#868e9626', width: 1 };
	const axis = { stroke: '#868e96', grid, ticks: grid, font: '11px system-ui' };
	return {
		...size,
		tzDate: (seconds) => dateIn(clock.zone ?? 'UTC', seconds),
		scales: { x: { time: clock.kind === 'time', range: () => rangeOfTimes(clock.kind) } },
		hooks: { draw: [(chart) => describe(chart, clock)] },
		cursor: { drag: { x: false } },
		series: [
			{ label: clock.name, value: legendValue },
			...names.map((label, i) => ({
				label,
				stroke: COLOURS[i],
				fill: names.length === 1 ? `${COLOURS[i]}1f` : undefined,
				value: legendValue,
				width: 2,
				spanGaps: true,
				// A line of one point would otherwise be invisible among many times.
				points: { show: (chart) => chart.data[i + 1].filter((y) => y !== null).length < 40 },
			})),
		],
		axes: [
			{
				...axis,
				space: clock.kind === 'text' ? 130 : 80,
				size: 30,
				values: tickValues(clock.kind),
			},
			{
				...axis,
				values: (_, ticks) => ticks.map(precise),
				size: (_, labels) => 24 + 6 * Math.max(3, ...(labels ?? []).map((label) => label.length)),
			},
		],
	};
}

// clock is the time's {name, kind, zone}.  Each line has a name, and a value for each {x, time}.
export function drawLines(clock, newTimes, lines) {
	const size = { width: byId('chart').clientWidth, height: HEIGHT };
	const names = lines.map((line) => line.name);
	const data = [newTimes.map(({ x }) => x), ...lines.map((line) => line.values)];
	const wanted = JSON.stringify([clock, names, size]);

	times = newTimes;
	if (wanted === plotted) {
		plot.setData(data);
		plot.setLegend({ idx: plot.cursor.idx });
		return;
	}
	clearLines();
	byId('chart').replaceChildren();
	plotted = wanted;
	plot = new uPlot(makeOptions(clock, names, size), data, byId('chart'));
}
