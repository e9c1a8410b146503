// The chart panel.  rows.sql computes the points; this says what they are, and what they leave out.

import { byId, element, fill, meter } from './dom.js';
import { exact, rateUnit } from './figures.js';
import { clearLines, drawLines, timeIn, usableZone } from './lines.js';

export const SCOPES = {
	index: 'the newest 100,000 rows',
	partitions: 'the newest partitions',
	tail: 'the table’s last 8 MB',
	head: 'the table’s first 20,000 rows',
};
const COMBINED = { sum: 'Total of ', min: 'Least ', max: 'Greatest ' };

let storageKey;

// The reader's {measure, split} for the view, as rows.sql takes them.  They outlast a reload.
export const wishes = () => JSON.parse(sessionStorage.getItem(storageKey)) ?? {};

export function clearChart() {
	clearLines();
	for (const part of ['chart', 'chart-title', 'chart-notes']) byId(part).replaceChildren();
}

export function startChart(name) {
	storageKey = `chart of ${name}`;
	clearChart();
	for (const select of [byId('measure'), byId('split')]) {
		select.replaceChildren();
		delete select.dataset.choices;
	}
}

function showInstead(child) {
	clearLines();
	fill(byId('chart'), child);
}

// A text that could be taken for NULL, for nothing or for several keys is quoted.
function nameOf(series) {
	const spell = (text) =>
		/^(NULL$|$|'|\s)|\s$|·/.test(text) ? `'${text.replaceAll("'", "''")}'` : text;
	return series.map((text) => (text === null ? 'NULL' : spell(text))).join(' · ');
}

function drawOverTime(clock, points) {
	const times = [...new Map(points.map(({ x, time }) => [x, { x, time }])).values()];
	const lines = [...Map.groupBy(points, (point) => point.whole).values()].map((own) => {
		const values = new Map(own.map(({ x, value }) => [x, value]));
		return { name: own[0].name, values: times.map(({ x }) => values.get(x) ?? null) };
	});
	lines.sort((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
	drawLines(clock, times, lines);
}

// The longest comes first.
function drawBars(points) {
	const longest = Math.abs(points[0].value) || 1;
	const cells = points.flatMap(({ name, value }) => [
		Object.assign(element('span', 'label', name), { title: name }),
		meter(Math.abs(value) / longest, value < 0 ? 'negative' : ''),
		element('span', 'number', exact(value)),
	]);
	showInstead(element('div', 'bars', ...cells));
}

// Takes [value, text] pairs, and leaves an open list alone unless they have changed.
function offer(select, choices, chosen) {
	const wanted = JSON.stringify([choices, chosen]);
	if (select.dataset.choices === wanted) return;
	select.dataset.choices = wanted;
	select.replaceChildren(
		...choices.map(([value, text]) => new Option(text, value, false, value === chosen)),
	);
}

// A column's value is its name after "=", which leaves "=" for none and "" for all keys.
function offerColumns({ columns, clock, measure, split, usualSplit }) {
	const others = columns.filter(({ name }) => name !== clock?.name);
	const choice = ({ name }) => [`=${name}`, name];
	const numbers = others.filter(({ kind }) => kind === 'number').map(choice);
	const allKeys = usualSplit.length > 1 ? [['', usualSplit.join(' · ')]] : [];
	offer(byId('measure'), [...numbers, ['=', 'rows']], `=${measure?.name ?? ''}`);
	offer(
		byId('split'),
		[['=', 'nothing'], ...allKeys, ...others.map(choice)],
		split.length > 1 ? '' : `=${split[0] ?? ''}`,
	);
}

function notes({ view, points, nseries, isMerged, isCut, hasOlder, unfit }) {
	const { clock, measure, scope, split } = view;
	const ndrawn = new Set(points.map((point) => point.whole)).size;
	const wished = wishes();
	const lost = [
		wished.measure !== measure?.name && wished.measure,
		wished.split !== split[0] && wished.split,
	];
	return [
		...lost.map((name) => name && `The column ${name} that you chose can no longer be drawn.`),
		nseries > ndrawn &&
			`Only the ${ndrawn} largest of ${exact(nseries)} ${clock ? 'lines' : 'bars'} are drawn.`,
		isMerged &&
			measure?.combine === null &&
			`Rows share a ${clock ? 'point' : 'bar'}, and ${measure.name} is not known to add up.`,
		hasOlder && 'Only the newest 500 times are drawn.',
		scope !== 'all' && !hasOlder && !isCut && `At most ${SCOPES[scope]} are read.`,
		isCut &&
			`Drawn from ${SCOPES[scope]} alone, so totals may be too low and larger values missing.`,
		isCut && clock && scope !== 'index' && `An index on ${clock.name} would find the newest rows.`,
		unfit && `Rows without a finite time or value are left out: ${exact(unfit)}.`,
	].filter(Boolean);
}

function zoneNote({ kind, zone }) {
	if (kind !== 'time') return '';
	return zone ? `time zone ${zone}` : 'without time zone';
}

export function chartRows(answer) {
	const { measure, split } = answer.view;
	const clock = answer.view.clock && { ...answer.view.clock };
	const measured = measure?.name ?? 'rows';
	const points = answer.points
		.filter(({ x }) => Number.isFinite(x))
		.map((point) => ({ ...point, name: split.length > 0 ? nameOf(point.series) : measured }));

	if (clock?.zone) clock.zone = usableZone(clock.zone);
	offerColumns(answer.view);
	fill(
		byId('chart-title'),
		[
			measure && answer.isMerged ? COMBINED[measure.combine ?? 'max'] : '',
			measured,
			split.length > 0 ? ` by ${split.join(' · ')}` : '',
			clock ? ` over ${clock.name} ` : '',
		].join(''),
		element('small', '', clock ? zoneNote(clock) : ''),
	);
	fill(byId('chart-notes'), notes(answer).join(' '));
	if (points.length === 0) showInstead(element('p', 'empty', 'Nothing to draw yet.'));
	else if (clock) drawOverTime(clock, points);
	else drawBars(points);
}

export function chartRate(node, samples, zone) {
	const clock = { name: 'time', kind: 'time', zone: usableZone(zone) };
	const note = `since this page was opened, ${zoneNote(clock)}`;
	fill(byId('chart-title'), 'Rate ', element('small', '', note));
	drawLines(
		clock,
		samples.map(({ now }) => ({ x: now, time: timeIn(clock.zone, now) })),
		[{ name: rateUnit(node), values: samples.map(({ rate }) => rate) }],
	);
}

for (const select of [byId('measure'), byId('split')]) {
	select.addEventListener('change', () => {
		const wish = select.value ? select.value.slice(1) : undefined;
		sessionStorage.setItem(storageKey, JSON.stringify({ ...wishes(), [select.id]: wish }));
	});
}
