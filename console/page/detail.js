// The panels about the selected node.  Each asks for itself, so that one's error spares the rest.

import { ask } from './api.js';
import { chartRate, chartRows, clearChart, SCOPES, startChart, wishes } from './chart.js';
import { byId, element, fill, meter, table, terms } from './dom.js';
import { facts, remark } from './figures.js';

const MOST_ROWS = 50;
const REJECT_COLUMNS = ['at', 'reason', 'message', 'event'].map((name) => ({ name }));

let shownId = null;

// A few groups that keep changing are easier to follow if they hold still, in order of their keys.
function byKeys(columns) {
	const compare = (kind, a, b) => {
		if (a === null || b === null) return (a === null) - (b === null);
		return kind === 'number' ? a - b : a.localeCompare(b, 'en', { numeric: true });
	};
	return (a, b) =>
		columns.reduce(
			(order, { kind, role }, i) => order || (role === 'key' ? compare(kind, a[i], b[i]) : 0),
			0,
		);
}

function showRows(answer) {
	const { columns, clock, scope, isOrdered } = answer.view;
	const rows = answer.rows.slice(0, MOST_ROWS);
	const isAll = scope === 'all' && answer.rows.length <= MOST_ROWS;

	if (isAll && !clock) rows.sort(byKeys(columns));
	fill(byId('rows-title'), isAll ? 'All rows' : isOrdered ? 'Newest rows' : 'Some rows');
	fill(byId('rows-note'), scope === 'tail' || scope === 'head' ? `of ${SCOPES[scope]}` : '');
	fill(byId('rows'), table(columns, rows));
	chartRows(answer);
}

// A line of weir.explain() is an indented arrow, a label, two spaces and figures in parentheses.
// Any other line is a remark on the operator above it.
function parseOperator(line) {
	const form = /^( *)(?:<- )?(.*?) {2}\(((?:rows|vectorized|general path|shared)\b.*)\)$/s;
	const [, indent, label, figures] = line.match(form) ?? line.match(/^( *)()(.*)$/s);
	return {
		depth: indent.length / 2,
		label,
		figures: figures.replace(')  (', '; '),
		ms: Number(figures.match(/([\d.]+) ms;/)?.[1] ?? 0),
	};
}

function showPlan({ definition, options, operators }) {
	const parsed = operators.map(parseOperator);
	const total = parsed.reduce((sum, { ms }) => sum + ms, 0) || 1;
	const cells = parsed.flatMap(({ depth, label, figures, ms }) => {
		const text = element('div', 'operator', element('b', '', label), element('small', '', figures));
		text.style.marginLeft = `${14 * depth}px`;
		if (!label) return [text, element('span'), element('span')];
		return [
			text,
			meter(ms / total),
			element('span', 'number', `${Math.round((100 * ms) / total)}%`),
		];
	});
	fill(byId('operators'), element('div', 'operators', ...cells));
	fill(byId('options'), ...terms(Object.entries(options ?? {})));
	fill(byId('definition'), definition ?? 'The view is being changed.');
}

function showRejects(rows) {
	fill(byId('rejects'), table(REJECT_COLUMNS, rows));
}

// What a failed query would have drawn is taken away, lest it pass for new.
async function load(query, panel, show, parameters = () => ({})) {
	const question = () => JSON.stringify({ ...parameters(), id: shownId });
	const asked = question();
	try {
		const answer = await ask(query, JSON.parse(asked));
		if (asked === question()) show(answer);
	} catch (error) {
		if (asked !== question()) return;
		fill(byId(panel), element('p', 'problem', error.message));
		if (query === 'rows') clearChart();
	}
}

const loadRows = () => load('rows', 'rows', showRows, wishes);

function switchTo(node) {
	shownId = node.id;
	startChart(node.qualified);
	for (const part of ['rows', 'rows-note', 'operators', 'options', 'definition', 'rejects'])
		byId(part).replaceChildren();
}

// The parts that need no query of their own.
export function drawSummary(node) {
	byId('detail').hidden = !node;
	if (!node) return;
	if (node.id !== shownId) switchTo(node);
	byId('detail').dataset.kind = node.kind;
	byId('rejects-panel').hidden = !node.rejected;
	fill(byId('name'), node.name);
	fill(byId('remark'), remark(node));
	fill(byId('error'), node.error ?? '');
	fill(byId('facts'), ...terms(facts(node)));
}

export async function drawPanels(node, samples, zone) {
	if (node.kind === 'view') {
		await loadRows();
		await load('plan', 'operators', showPlan);
	} else chartRate(node, samples, zone);

	// Finding the latest means sorting them all, so a large heap of rejects is read less often.
	const isNew = !byId('rejects').hasChildNodes();
	const isDue = isNew || node.rejected < 1000 || Math.floor(Date.now() / 1000) % 10 === 0;
	if (node.rejected && isDue) await load('rejects', 'rejects', showRejects);
}

byId('choices').addEventListener('change', loadRows);
