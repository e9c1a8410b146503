// Turns a node's status into words.

const LAGGING_S = 10;
const REJECTS_COUNTED = 1000; // of a stream, by graph.sql

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
export const short = (number) => compact.format(number);

function spelt(number, digits) {
	const size = Math.abs(number);
	const notation = size > 0 && (size < 1e-6 || size >= 2 ** 53) ? 'scientific' : 'standard';
	return number.toLocaleString('en', { notation, maximumSignificantDigits: digits });
}

// All of the whole part and two decimals, or for a small number six digits.
export function exact(number) {
	const whole = Math.floor(Math.log10(Math.abs(number) || 1)) + 1;
	return spelt(number, whole > 16 ? 6 : Math.max(6, whole + 2));
}

// For the ticks of an axis, which may differ in a late digit only.
export const precise = (number) => spelt(number, 14);

function scaled(number, units) {
	const [size, unit] = units.findLast(([least]) => number >= least) ?? units[0];
	return `${Number((number / size).toPrecision(3))} ${unit}`;
}

const bytes = (count) =>
	scaled(
		count,
		['B', 'kB', 'MB', 'GB', 'TB'].map((unit, i) => [1024 ** i, unit]),
	);
const duration = (seconds) =>
	scaled(seconds, [
		[0.001, 'ms'],
		[1, 's'],
		[60, 'min'],
		[3600, 'h'],
		[86400, 'd'],
	]);
const percent = (share) => `${Math.floor(100 * share)}%`;
const optional = (value, format = String) => (value == null ? null : format(value));

export const rateUnit = (node) => (node.kind === 'view' ? 'rows/s' : 'events/s');
const rate = (node) => `${optional(node.rate, short) ?? '–'} ${rateUnit(node)}`;

export const rejected = (node) =>
	exact(node.rejected) + (node.kind === 'stream' && node.rejected >= REJECTS_COUNTED ? '+' : '');

const isCatchingUp = (node) => node.status === 'running' && node.backfill != null;

// A word for how the node is doing, and whether that is good, a warning or bad.
export function condition(node) {
	if (!node.status) return null;
	if (node.status === 'unknown') return { word: 'unknown', level: '' };
	if (['paused', 'waiting'].includes(node.status)) return { word: node.status, level: 'warning' };
	if (node.status !== 'running') return { word: node.status, level: 'bad' };
	if (node.waiting) return { word: 'waiting', level: 'warning' };
	if (isCatchingUp(node)) return { word: 'catching up', level: 'warning' };
	if (node.lag >= LAGGING_S) return { word: 'lagging', level: 'warning' };
	return { word: 'running', level: 'good' };
}

// What the header counts a node under, and what the filter finds it by after "is:".
export function labels(node) {
	const rejects = node.rejected > 0 ? { word: 'with rejects', level: 'warning' } : null;
	return [condition(node), rejects].filter(Boolean);
}

// The line on a node's card.
export function headline(node) {
	if (node.kind === 'table') return '';
	if (node.waiting) return `waits for ${node.waiting}`;
	if (isCatchingUp(node)) return `${percent(node.backfill)} read · backlog ${short(node.backlog)}`;
	const parts = [
		rate(node),
		optional(node.lag, (lag) => `lag ${duration(lag)}`),
		optional(node.unsent, (count) => `${short(count)} unsent`),
		optional(node.bytes, bytes),
	];
	return parts.filter(Boolean).join(' · ');
}

// Why a view's rows may be fewer or older than its inputs would make one expect.
export function remark(node) {
	return isCatchingUp(node)
		? 'This view is catching up. What it reads from a table at its start, or from one large ' +
				'transaction, appears all at once when it has finished.'
		: '';
}

export function facts(node) {
	const isView = node.kind === 'view';
	return Object.entries({
		status: condition(node)?.word,
		'waiting for': node.waiting,
		[isView ? 'writes' : 'rate']: rate(node),
		events: isView ? null : exact(node.total),
		// A table's own rows have no age, so during a first read a lag of 0 would mislead.
		lag: isCatchingUp(node) && node.lag === 0 ? null : optional(node.lag, duration),
		backlog: optional(node.backlog, exact),
		backfill: optional(node.backfill, percent),
		[isView ? 'state' : 'retained']: optional(node.bytes, bytes),
		late: optional(node.late, exact),
		outliers: optional(node.outliers, exact),
		rejected: optional(node.rejected, () => rejected(node)),
		unmatched: optional(node.unmatched || null, exact),
		expired: optional(node.expired || null, exact),
		unsent: optional(node.unsent, exact),
		watermark: node.watermark,
		position: node.position,
	}).filter(([, value]) => value != null);
}
