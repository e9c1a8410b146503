"""The cost of changing one edge of a graph, with a small closure and with a large one."""

import statistics

from measure import Bench, Stopwatch, print_table

STEPS = 40

CLOSURE = """WITH RECURSIVE t AS (SELECT a, b FROM edges WHERE {}
             {} SELECT t.a, e.b FROM t JOIN edges e ON e.a = t.b) TABLE t"""
TREE = "SELECT g / 4, g FROM generate_series(1, {0}) g"
TANGLE = "SELECT g / 3, draw(g, 1, {0}) FROM generate_series(0, 3 * {0} - 1) g"

# The edges for a number of nodes, and the query.
CASES = {
    "Ancestors in a tree, UNION ALL": (TREE, CLOSURE.format("true", "UNION ALL")),
    "Reachability among cycles, UNION": (TANGLE, CLOSURE.format("a < 5", "UNION")),
}


class Graph:
    """The table and the view, in a schema of their own."""

    def __init__(self, bench: Bench, schema: str, name: str, nodes: int) -> None:
        edges, query = CASES[name]
        self.bench = bench
        self.schema = schema
        self.nodes = nodes
        bench.sql(f"DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}")
        bench.sql(f"SET search_path = {schema}, public")
        bench.sql(f"CREATE TABLE edges (a, b) AS {edges.format(nodes)}")
        bench.sql("CREATE INDEX ON edges (b); ANALYZE edges")
        bench.sql(f"CREATE CONTINUOUS VIEW result AS {query}")
        self.flush()
        watch = Stopwatch()
        self.rows = int(bench.value(f"SELECT count(*) FROM ({query}) plain"))
        self.plain_seconds = watch.seconds()

    def flush(self) -> None:
        self.bench.sql(f"SELECT weir.flush('{self.schema}.result', '30 minutes')")

    def move_edge(self, turn: int) -> float:
        """Gives an edge into a late node another origin, which keeps a tree a tree."""
        half = self.nodes // 2
        watch = Stopwatch()
        self.bench.sql(
            f"""UPDATE {self.schema}.edges SET a = draw({turn}, 2, {half})
                WHERE ctid = (SELECT ctid FROM {self.schema}.edges
                              WHERE b >= {half} + draw({turn}, 3, {half}) ORDER BY b LIMIT 1)"""
        )
        self.flush()
        return watch.seconds()


def measure(bench: Bench, name: str) -> list[object]:
    nodes = int(10_000 * bench.scale)
    graphs = [Graph(bench, "small", name, nodes), Graph(bench, "trial", name, 10 * nodes)]
    turns = [[graph.move_edge(turn) for graph in graphs] for turn in range(STEPS)]
    small, large = (statistics.median(times) for times in zip(*turns, strict=True))
    bench.check("result", CASES[name][1].replace("edges", "trial.edges"))
    sooner = graphs[1].plain_seconds / large
    return [name, graphs[0].rows, graphs[1].rows, small * 1000, large * 1000, large / small, sooner]


def run(bench: Bench) -> None:
    bench.begin("SET synchronous_commit = off")
    print_table(
        "Moving one edge and flushing, with WITH RECURSIVE",
        [
            "Query",
            "Rows, small",
            "Large",
            "Small, ms",
            "Large, ms",
            "Times as long",
            "Times sooner",
        ],
        (measure(bench, name) for name in CASES if bench.wants(name)),
    )
    bench.sql("DROP SCHEMA IF EXISTS small CASCADE; RESET synchronous_commit")
