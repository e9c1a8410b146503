// Places the graph's nodes in columns, so that every edge runs from left to right.

export const CARD_WIDTH = 236;
const COLUMN_GAP = 56;
const ROW_GAP = 10;
const HEIGHTS = { lane: 0, table: 30 };

const heightOf = (node) => HEIGHTS[node.kind] ?? 66;
export const middleOf = (place) => place.y + place.height / 2;

function neighbours(nodes, edges, own, other) {
	const lists = new Map(nodes.map((node) => [node.id, []]));
	for (const edge of edges) lists.get(edge[own]).push(edge[other]);
	return lists;
}

// One more than the furthest input; a node without inputs sits just before its first reader.
function assignColumns(nodes, inputs, readers) {
	const columns = new Map();
	const columnOf = (id) => {
		if (!columns.has(id)) {
			columns.set(id, 0); // ends a cycle, which lookups can make
			columns.set(id, Math.max(-1, ...inputs.get(id).map(columnOf)) + 1);
		}
		return columns.get(id);
	};
	for (const { id } of nodes) columnOf(id);
	for (const { id } of nodes) {
		if (inputs.get(id).length === 0 && readers.get(id).length > 0)
			columns.set(id, Math.min(...readers.get(id).map(columnOf)) - 1);
	}
	return columns;
}

// Keeps what is connected together: the order in which a walk along the edges meets the nodes.
function walkOrder(nodes, inputs, readers) {
	const order = new Set();
	const visit = (id) => {
		if (order.has(id)) return;
		order.add(id);
		for (const next of [...readers.get(id), ...inputs.get(id)]) visit(next);
	};
	for (const node of nodes) if (node.kind === 'stream') visit(node.id);
	for (const node of nodes) visit(node.id);
	return order;
}

// Gives each node its {x, y, height} by id.  Where there is room, it is level with a neighbour.
function place(nodes, edges, columns) {
	const inputs = neighbours(nodes, edges, 'downstream', 'upstream');
	const readers = neighbours(nodes, edges, 'upstream', 'downstream');
	const nodeById = new Map(nodes.map((node) => [node.id, node]));
	const floors = [];
	const places = new Map();

	for (const id of walkOrder(nodes, inputs, readers)) {
		const column = columns.get(id);
		const height = heightOf(nodeById.get(id));
		const placed = [...inputs.get(id), ...readers.get(id)].filter((other) => places.has(other));
		const level =
			placed.length > 0
				? Math.min(...placed.map((other) => middleOf(places.get(other)))) - height / 2
				: 0;
		const y = Math.max(floors[column] ?? 0, level);
		places.set(id, { x: column * (CARD_WIDTH + COLUMN_GAP), y, height });
		floors[column] = y + height + ROW_GAP;
	}
	return places;
}

// The ids along an edge.  In each column that it skips it has a lane, which it shares with the other
// edges from its node.  If it ran behind a card there, it would seem to come from that card.
function routeOf({ upstream, downstream }, columns) {
	const route = [upstream];
	for (let column = columns.get(upstream) + 1; column < columns.get(downstream); column++) {
		route.push(`${upstream} through ${column}`);
		columns.set(route.at(-1), column);
	}
	return [...route, downstream];
}

// Returns the places of nodes and lanes by id, and for each edge the places that it passes.
export function layOut(nodes, edges) {
	const columns = assignColumns(
		nodes,
		neighbours(nodes, edges, 'downstream', 'upstream'),
		neighbours(nodes, edges, 'upstream', 'downstream'),
	);
	const routes = edges.map((edge) => routeOf(edge, columns));
	const lanes = [...new Set(routes.flatMap((route) => route.slice(1, -1)))];
	const legs = routes.flatMap((route) =>
		route.slice(1).map((downstream, i) => ({ upstream: route[i], downstream })),
	);
	const places = place([...nodes, ...lanes.map((id) => ({ id, kind: 'lane' }))], legs, columns);
	return { places, routes: routes.map((route) => route.map((id) => places.get(id))) };
}
