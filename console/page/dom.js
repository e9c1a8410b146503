// Builds elements.  Strings only ever become text nodes, so nothing from the database is markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
	const node = document.createElement(tag);
	if (className) node.className = className;
	node.append(...children);
	return node;
}

// Leaves equal content alone, which keeps the reader's selection.
export function fill(parent, ...children) {
	const wanted = parent.cloneNode(false);
	wanted.append(...children);
	if (!wanted.isEqualNode(parent)) parent.replaceChildren(...wanted.childNodes);
}

// The children of a <dl>.
export function terms(pairs) {
	return pairs.map(([name, value]) =>
		element('div', '', element('dt', '', name), element('dd', '', value)),
	);
}

export function meter(share, className = '') {
	const bar = element('span', className);
	bar.style.width = `${100 * share}%`;
	return element('span', 'meter', bar);
}

export function table(columns, rows) {
	const cell = (value, i) =>
		value === null
			? element('td', `null ${columns[i].kind ?? ''}`, 'NULL')
			: element('td', columns[i].kind, value);
	const heads = columns.map((column) => element('th', column.kind, column.name));
	return element(
		'table',
		'',
		element('thead', '', element('tr', '', ...heads)),
		element('tbody', '', ...rows.map((row) => element('tr', '', ...row.map(cell)))),
	);
}
