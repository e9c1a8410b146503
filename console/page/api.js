// Asks the program to run one of its queries.  The relative URL carries the token.

const pending = new Set();

// For how many seconds the oldest open question has gone without an answer.
export function silence() {
	const [oldest] = pending;
	return oldest ? (performance.now() - oldest.since) / 1000 : 0;
}

export async function ask(query, parameters = {}) {
	const question = { since: performance.now() };
	pending.add(question);
	try {
		const response = await fetch(`api/${query}?${new URLSearchParams(parameters)}`).catch(() => {
			throw new Error('weir-console does not answer.');
		});
		const text = await response.text(); // replaces bytes that are not UTF-8
		if (!response.ok) throw new Error(text);
		return JSON.parse(text);
	} finally {
		pending.delete(question);
	}
}
