// Draws the graph.  Cards are made again only when its shape changes, so clicks and focus survive.

import { byId, element, fill } from './dom.js';
import { condition, headline, labels, rejected } from './figures.js';
import { CARD_WIDTH, layOut, middleOf } from './layout.js';

const END_KEPT = 12;
const SVG = 'http://www.w3.org/2000/svg';

let shape;
let cards;
let paths;
let revealed;

// Whether the filter finds a node: by a part of its name, quoted or not, or as in "is:stopped".
export function isHit(node) {
	const plain = (name) => name.toLowerCase().replaceAll('"', '');
	const text = plain(byId('filter').value.trim());
	if (labels(node).some(({ word }) => text === `is:${word}`)) return true;
	return plain(text.includes('.') ? (node.qualified ?? node.name) : node.name).includes(text);
}

// The nodes that the filter finds, their neighbours, and the edges between all those.
function matching({ nodes, edges }) {
	const hits = new Set(nodes.filter(isHit).map((node) => node.id));
	const near = edges.filter((edge) => hits.has(edge.upstream) || hits.has(edge.downstream));
	const wanted = new Set([...hits, ...near.flatMap((edge) => [edge.upstream, edge.downstream])]);
	const shown = nodes.filter((node) => wanted.has(node.id));
	const ids = new Set(shown.map((node) => node.id));
	return [shown, near.filter((edge) => ids.has(edge.upstream) && ids.has(edge.downstream))];
}

function curve(from, to) {
	const [x1, y1] = [from.x + CARD_WIDTH, middleOf(from)];
	const [x2, y2] = [to.x, middleOf(to)];
	const middle = (x1 + x2) / 2;
	return `${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`;
}

function makePath(route) {
	const curves = route.slice(1).map((to, i) => curve(route[i], to));
	const path = document.createElementNS(SVG, 'path');
	path.setAttribute('d', `M${curves.join('L')}`);
	return path;
}

function makeCard(node, { x, y, height }) {
	const card = element(node.kind === 'table' ? 'div' : 'a', `card ${node.kind}`);
	if (node.kind !== 'table') card.href = `#${node.id}`;
	Object.assign(card.style, {
		left: `${x}px`,
		top: `${y}px`,
		width: `${CARD_WIDTH}px`,
		height: `${height}px`,
	});
	return card;
}

function build(nodes, edges) {
	const { places, routes } = layOut(nodes, edges);
	const svg = document.createElementNS(SVG, 'svg');
	cards = nodes.map((node) => makeCard(node, places.get(node.id)));
	paths = routes.map(makePath);
	svg.append(...paths);
	svg.setAttribute('width', Math.max(0, ...[...places.values()].map((at) => at.x + CARD_WIDTH)));
	svg.setAttribute('height', Math.max(0, ...[...places.values()].map((at) => at.y + at.height)));
	byId('graph').replaceChildren(
		nodes.length > 0
			? element('div', 'canvas', svg, ...cards)
			: element('p', 'empty', 'No such streams or views, or none that this role may read.'),
	);
}

// A long text loses its middle.  Names often differ only at their end, and what a view waits for
// is named last.
function oneLine(className, text) {
	const letters = [...text];
	const parts = [letters.slice(0, -END_KEPT), letters.slice(-END_KEPT)];
	return element('span', className, ...parts.map((part) => element('span', '', part.join(''))));
}

// Scrolls the graph alone, and only when the selection or the filter has changed.
function reveal(card) {
	const wanted = [card?.href, byId('filter').value].join();
	if (card && wanted !== revealed) {
		const [box, view] = [card, byId('graph')].map((each) => each.getBoundingClientRect());
		const beyond = (from, to) =>
			Math.min(0, box[from] - view[from] - 20) || Math.max(0, box[to] - view[to] + 20);
		byId('graph').scrollBy(beyond('left', 'right'), beyond('top', 'bottom'));
	}
	revealed = wanted;
}

function updateCard(card, node, isSelected) {
	const state = condition(node);
	const top = element('span', 'top', element('span', 'kind', node.method ?? node.kind));
	if (node.rejected > 0) top.append(element('span', 'rejected', `${rejected(node)} rejected`));
	if (state) top.append(element('span', `state ${state.level}`, state.word));
	fill(card, top, oneLine('name', node.name), oneLine('line', headline(node)));
	card.title = [node.name, node.error, headline(node)].filter(Boolean).join('\n');
	card.dataset.level = state?.level ?? '';
	card.setAttribute('aria-current', isSelected);
}

export function drawGraph(graph, selected) {
	const [nodes, edges] = matching(graph);
	const wanted = JSON.stringify([nodes.map((node) => [node.id, node.kind]), edges]);
	const flowing = new Set(nodes.filter((node) => node.rate > 0).map((node) => node.id));

	if (wanted !== shape) build(nodes, edges);
	shape = wanted;
	for (const [i, node] of nodes.entries()) updateCard(cards[i], node, node === selected);
	reveal(cards[nodes.indexOf(selected)]);
	for (const [i, { upstream, downstream, kind }] of edges.entries()) {
		paths[i].setAttribute('class', kind);
		paths[i].classList.toggle('flowing', kind !== 'lookup' && flowing.has(upstream));
		paths[i].classList.toggle('near', [upstream, downstream].includes(selected?.id));
	}
}
