"""The Nexmark benchmark: an auction site's events, and its 23 queries."""

from loads import sessions_in_plain_sql

EVENTS_A_SECOND = 10_000

STREAMS = {
    "person": "id bigint, name text, city text, state text, ts timestamptz, extra text",
    "auction": """id bigint, item text, reserve bigint, ts timestamptz, expires timestamptz,
                  seller bigint, category bigint, extra text""",
    "bid": """n bigint, auction bigint, bidder bigint, price bigint, channel text, url text,
              ts timestamptz, extra text""",
}

SIDE_TABLE = """CREATE TABLE public.side (key bigint PRIMARY KEY, label text);
                INSERT INTO public.side SELECT i, md5(i::text) FROM generate_series(0, 9999) i"""


def generators(numbers: range) -> dict[str, str]:
    """Queries for each stream's share of these events: 1 person, 3 auctions and 46 bids in 50.

    Most activity is that of a few hot people and auctions, which change as the ids move on.
    """

    def price(salt: int) -> str:
        return f"(100 * power(10, draw(i, {salt}, 6000) / 1000.0::float8))::bigint"

    def party(hot_offset: int) -> str:
        return f"""CASE draw(i, 1, 4) WHEN 0 THEN greatest(last_person - draw(i, 2, 1000), 0) + 10
                   ELSE last_person - last_person % 100 + {hot_offset} END"""

    def among(first: int, last: int) -> str:
        return f"""FROM generate_series({numbers.start}::bigint, {numbers.stop - 1}) i,
            LATERAL (SELECT to_timestamp(1.75e9) + i * (interval '1 s' / {EVENTS_A_SECOND}),
                            i / 50, i / 50 * 3) now (ts, last_person, last_auction)
            WHERE i % 50 BETWEEN {first} AND {last}"""

    return {
        "person": f"""SELECT last_person, 'person ' || last_person, 'town ' || draw(i, 3, 10),
            ('{{AZ,CA,ID,OR,WA,WY}}'::text[])[draw(i, 4, 6) + 1], ts, repeat(md5(i::text), 4)
            {among(0, 0)}""",
        "auction": f"""SELECT last_auction + i % 50 - 1, 'lot ' || i, {price(5)}, ts,
            ts + (draw(i, 6, 3333) + 1) * (interval '1 s' / {EVENTS_A_SECOND}), {party(0)},
            draw(i, 7, 5) + 10, repeat(md5(i::text), 12) {among(1, 3)}""",
        "bid": f"""SELECT i,
            CASE draw(i, 8, 2) WHEN 0 THEN last_auction - last_auction % 100
            ELSE greatest(last_auction - draw(i, 9, 110), 0) + 10 END, {party(1)}, {price(10)},
            CASE WHEN draw(i, 11, 2) = 0 THEN 'channel-' || draw(i, 12, 10000)
            ELSE ('{{Mail,Search,Social,Direct}}'::text[])[draw(i, 13, 4) + 1] END,
            concat('https://lots.example/a', i % 5, '/b', i % 9, '/c', i % 17, '/view?page=1',
                   '&channel_id=' || nullif(draw(i, 12, 10000), draw(i, 12, 1000) * 10)),
            ts, repeat(md5(i::text), 2) {among(4, 49)}""",
    }


def by_price(aggregate: str, name: str) -> str:
    """An aggregate over all bids, and over the cheap, the middling and the dear."""
    bands = [
        "true",
        "price < 1e4::int",
        "price >= 1e4::int AND price < 1e6::int",
        "price >= 1e6::int",
    ]
    return ", ".join(
        f"{aggregate} FILTER (WHERE {band}) AS {name}_{number}" for number, band in enumerate(bands)
    )


VALID_BIDS = (
    "auction JOIN bid ON bid.auction = auction.id AND bid.ts BETWEEN auction.ts AND expires"
)
WINNING_BIDS = f"""SELECT DISTINCT ON (id) id, item, seller, bidder, price, bid.ts, n
                   FROM {VALID_BIDS} ORDER BY id, price DESC, n"""
STATISTICS = ", ".join(
    [
        by_price("count(*)", "bids"),
        by_price("count(DISTINCT bidder)", "bidders"),
        by_price("count(DISTINCT auction)", "auctions"),
    ]
)

QUERIES = [
    "SELECT auction, bidder, price, ts, extra FROM bid",
    "SELECT auction, bidder, 0.908 * price AS price, ts, extra FROM bid",
    "SELECT auction, price FROM bid WHERE mod(auction, 123) = 0",
    """SELECT name, city, state, auction.id FROM person JOIN auction ON seller = person.id
       WHERE state IN ('CA', 'ID', 'OR') AND category = 10""",
    f"""WITH sold AS (SELECT category, max(price) AS price FROM {VALID_BIDS} GROUP BY id, category)
        SELECT category, avg(price) FROM sold GROUP BY category""",
    """WITH counted AS (SELECT window_end, auction, count(*) AS bids
                        FROM bid, weir.hop(ts, size => '10 s', slide => '2 s') GROUP BY 1, 2),
            ranked AS (SELECT *, rank() OVER (PARTITION BY window_end ORDER BY bids DESC)
                       FROM counted)
       SELECT window_end, auction, bids FROM ranked WHERE rank = 1""",
    f"""WITH won AS ({WINNING_BIDS})
        SELECT seller, id, avg(price) OVER recent FROM won
        WINDOW recent AS (PARTITION BY seller ORDER BY ts, n ROWS 10 PRECEDING)""",
    """WITH ranked AS (SELECT bid.*, rank() OVER (PARTITION BY window_end ORDER BY price DESC)
                       FROM bid, weir.tumble(ts, '10 s'))
       SELECT auction, bidder, price, ts FROM ranked WHERE rank = 1""",
    """WITH joined AS (SELECT id, name, window_start
                       FROM person, weir.tumble(ts, '10 s') GROUP BY 1, 2, 3),
            selling AS (SELECT seller, window_start
                        FROM auction, weir.tumble(ts, '10 s') GROUP BY 1, 2)
       SELECT joined.* FROM joined JOIN selling
       ON seller = id AND selling.window_start = joined.window_start""",
    WINNING_BIDS,
    """SELECT auction, bidder, price, ts, extra, date(ts), to_char(ts, 'HH24:MI') AS time_of_day
       FROM bid""",
    """SELECT bidder, window_start, window_end, count(*)
       FROM bid, weir.session(ts, '10 s') GROUP BY bidder, window_start, window_end""",
    """SELECT bidder, window_start, count(*)
       FROM bid, weir.tumble(arrived, '10 s') GROUP BY bidder, window_start""",
    "SELECT auction, bidder, price, ts, label FROM bid JOIN side ON key = mod(auction, 10000)",
    """SELECT auction, bidder, 0.908 * price AS price, ts,
              CASE WHEN date_part('hour', ts) BETWEEN 8 AND 18 THEN 'day' ELSE 'night' END AS part,
              length(extra) - length(translate(extra, 'c', '')) AS c_count
       FROM bid WHERE 0.908 * price > 1e6 AND 0.908 * price < 5e7""",
    f"SELECT date(ts), {STATISTICS} FROM bid GROUP BY 1",
    f"SELECT channel, date(ts), max(to_char(ts, 'HH24:MI')), {STATISTICS} FROM bid GROUP BY 1, 2",
    f"""SELECT auction, date(ts), {by_price("count(*)", "bids")},
               min(price), max(price), avg(price), sum(price) FROM bid GROUP BY 1, 2""",
    """SELECT DISTINCT ON (auction, bidder) n, auction, bidder, price, channel, url, ts, extra
       FROM bid ORDER BY auction, bidder, ts DESC, n DESC""",
    """WITH ranked AS (SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, n)
                       FROM bid)
       SELECT * FROM ranked WHERE row_number <= 10""",
    """SELECT bid.*, item, reserve, expires, seller, auction.extra AS description
       FROM bid JOIN auction ON id = bid.auction AND category = 10""",
    r"""SELECT auction, bidder, price, channel,
               CASE lower(channel) WHEN 'mail' THEN '0' WHEN 'search' THEN '1'
               WHEN 'social' THEN '2' WHEN 'direct' THEN '3'
               ELSE substring(url, '[?&]channel_id=([^&]*)') END AS channel_id
        FROM bid
        WHERE lower(channel) IN ('mail', 'search', 'social', 'direct')
           OR url ~ '[?&]channel_id='""",
    """SELECT auction, bidder, price, channel, split_part(url, '/', 4) AS dir_1,
              split_part(url, '/', 5) AS dir_2, split_part(url, '/', 6) AS dir_3 FROM bid""",
]

# The queries whose windows are written once, when they close.
FINAL = {5, 7, 8, 11, 12}

# q12 goes by the time of arrival, so only its totals can be checked.
BY_ARRIVAL = 12

# What a view must equal, where plain SQL cannot run its own query or would take long over it.
PLAIN_QUERIES = {
    5: """WITH panes AS (SELECT date_bin('2 s', ts, 'epoch') AS pane, auction, count(*)
                         FROM bid GROUP BY 1, 2),
               counted AS (SELECT window_end, auction, sum(count)::bigint AS bids
                           FROM panes, weir.hop(pane, '10 s', '2 s') GROUP BY 1, 2)
          SELECT * FROM counted
          WHERE (window_end, bids) IN (SELECT window_end, max(bids) FROM counted GROUP BY 1)""",
    7: """SELECT auction, bidder, price, ts FROM bid
          WHERE (date_bin('10 s', ts, 'epoch'), price) IN
                (SELECT date_bin('10 s', ts, 'epoch'), max(price) FROM bid GROUP BY 1)""",
    11: sessions_in_plain_sql("bid", "bidder", "10 s"),
    BY_ARRIVAL: "SELECT bidder, count(*) FROM bid GROUP BY bidder",
}
