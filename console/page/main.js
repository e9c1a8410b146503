// Refreshes the page while it is visible.  The URL's fragment is the selected node.

import { ask, silence } from './api.js';
import { drawPanels, drawSummary } from './detail.js';
import { byId, element, fill } from './dom.js';
import { condition, labels } from './figures.js';
import { drawGraph, isHit } from './graph.js';

const PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 3000;
const PATIENCE_S = 4;
const SAMPLES_KEPT = 300;
const SAMPLES_A_RATE = 5;
const LEVELS = ['bad', 'warning', 'good', ''];

let graph = null;
let samples = new Map();
let answeredAt = null;
let isLive = false;
let selected;

// The rate over some samples, leaving out the gaps in which the total was reset.
function rateOf(recent) {
	let [count, seconds] = [0, 0];
	for (const [i, { total, resets, now }] of recent.slice(1).entries()) {
		if (resets !== recent[i].resets || total < recent[i].total) continue;
		count += total - recent[i].total;
		seconds += now - recent[i].now;
	}
	return seconds > 0 ? count / seconds : null;
}

function measureRates({ nodes, now }) {
	const before = samples;
	samples = new Map();
	for (const node of nodes) {
		const sample = { now, total: node.total, resets: node.resets };
		const kept = [...(before.get(node.id)?.slice(1 - SAMPLES_KEPT) ?? []), sample];
		node.rate = sample.rate = rateOf(kept.slice(-1 - SAMPLES_A_RATE));
		samples.set(node.id, kept);
	}
}

// Each count is a button that filters by it.  The worst come first.
function drawHeader({ database, role, nodes }) {
	const groups = [...Map.groupBy(nodes.flatMap(labels), ({ word }) => word).values()];
	groups.sort(([a], [b]) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
	const buttons = groups.map((group) => {
		const [{ word, level }] = group;
		const button = element('button', `state ${level}`, `${group.length} ${word}`);
		button.value = `is:${word}`;
		button.setAttribute('aria-pressed', button.value === byId('filter').value);
		return button;
	});
	document.title = `${database} · Weir`;
	fill(byId('connection'), element('b', '', database), ` as ${role}`);
	fill(byId('health'), ...buttons);
}

// What to select among some nodes: one that is failing, or else a view if there is any.
function firstOf(nodes) {
	return (
		nodes.find((node) => condition(node)?.level === 'bad') ??
		nodes.find(({ kind }) => kind === 'view') ??
		nodes.find(({ kind }) => kind !== 'table')
	);
}

function select(node, notice = '') {
	selected = node;
	if (node) history.replaceState(null, '', `#${node.id}`);
	fill(byId('notice'), notice);
}

// The selection moves only by the reader's hand, or to a new relation of the same name.
function followSelection() {
	const nodes = graph.nodes.filter(({ kind }) => kind !== 'table');
	if (!location.hash) select(firstOf(nodes));
	const node = nodes.find(({ id }) => `#${id}` === location.hash);
	const former = `#${selected?.id}` === location.hash ? selected : null;
	const heir = former?.qualified && nodes.find(({ qualified }) => qualified === former.qualified);

	if (node) {
		if (node.id !== selected?.id || byId('detail').hidden) select(node);
		selected = node;
	} else if (heir) select(heir, `${heir.name} was dropped and made again.`);
	else if (location.hash) {
		const name = former?.name ?? 'What the address names';
		fill(byId('notice'), `${name} is gone, or this role may no longer read it.`);
	}
	return node ?? heir;
}

// Returns the selected node.
function draw() {
	const node = followSelection();
	drawHeader(graph);
	drawGraph(graph, node);
	drawSummary(node);
	return node;
}

async function drawAll() {
	const node = graph && draw();
	if (node && isLive) await drawPanels(node, samples.get(node.id), graph.zone);
}

// What was last known stays on the page, but does not pass for the present.
function showOutage(cause) {
	const since = answeredAt ? ` since ${answeredAt.toLocaleTimeString()}` : '';
	isLive = false;
	fill(byId('outage'), `Not live${since}: ${cause}`);
	document.body.classList.add('stale');
	for (const node of graph?.nodes ?? [])
		Object.assign(node, { status: node.status && 'unknown', rate: null, waiting: null, lag: null });
	if (graph) draw();
}

async function refresh() {
	try {
		graph = await ask('graph');
		answeredAt = new Date();
		isLive = true;
		measureRates(graph);
		fill(byId('outage'));
		document.body.classList.remove('stale');
		await drawAll();
	} catch (error) {
		showOutage(error.message);
	}
}

function applyFilter() {
	const hits = graph?.nodes.filter(isHit) ?? [];
	if (firstOf(hits) && !hits.includes(selected)) {
		select(firstOf(hits));
		drawAll();
	} else if (graph) draw();
}

window.addEventListener('hashchange', drawAll);
byId('filter').addEventListener('input', applyFilter);
byId('health').addEventListener('click', ({ target }) => {
	if (!target.value) return;
	byId('filter').value = byId('filter').value === target.value ? '' : target.value;
	applyFilter();
});
setInterval(() => {
	if (silence() > PATIENCE_S && !byId('outage').hasChildNodes())
		showOutage('the database does not answer');
}, 250);

// Slow queries are asked less often.
for (;;) {
	const start = performance.now();
	if (!document.hidden) await refresh();
	const pause = Math.min(Math.max(PAUSE_MS, 3 * (performance.now() - start)), LONGEST_PAUSE_MS);
	await new Promise((resolve) => setTimeout(resolve, isLive ? pause : PAUSE_MS));
}
