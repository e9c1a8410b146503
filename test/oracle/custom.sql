-- Types, functions and aggregates such as users write, for the random queries.  PL/pgSQL changes the
-- arrays and records of those named *_in_place as expanded objects, without making new ones.
CREATE SCHEMA custom;

-- Pads a text to a length.  An odd length compresses well, and an even one does not.
CREATE FUNCTION custom.widen(start text, length int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN rpad(start || ' ', length, (
  SELECT string_agg(encode(sha256((start || i)::bytea), 'base64'), '')
  FROM generate_series(0, CASE length % 2 WHEN 0 THEN length / 44 ELSE 0 END) i));

CREATE DOMAIN custom.whole AS int CHECK (abs(VALUE) < 1000000000);
CREATE TYPE custom.item AS (v custom.whole, s text, note text);
CREATE DOMAIN custom.checked_item AS custom.item CHECK (length((VALUE).s) >= 0);
CREATE DOMAIN custom.list AS text[] CHECK (cardinality(VALUE) = 3);
CREATE TYPE custom.parcel AS (items custom.item[], list custom.list);

CREATE FUNCTION custom.item_sql(v int, s text, note text) RETURNS custom.item
LANGUAGE sql IMMUTABLE RETURN ROW(v, s, note)::custom.item;

CREATE FUNCTION custom.item_pl(v int, s text, note text) RETURNS custom.checked_item
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  item custom.checked_item := ROW(v, NULL, NULL);
BEGIN
  item.s := s;
  item.note := note;
  RETURN item;
END $$;

-- Its subscripts start at 0.
CREATE FUNCTION custom.list_pl(v int, s text, note text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  list text[];
BEGIN
  list[2] := note;
  list[0] := v;
  list[1] := s;
  RETURN list;
END $$;

CREATE FUNCTION custom.parcel_pl(v int, s text, note text) RETURNS custom.parcel
LANGUAGE plpgsql STABLE AS $$
DECLARE
  parcel custom.parcel;
BEGIN
  parcel.items := ARRAY[NULL, ROW(v, NULL, note)]::custom.item[];
  parcel.list := ARRAY[s, NULL, s];
  RETURN parcel;
END $$;

CREATE FUNCTION custom.pieces_pl(v int, note text) RETURNS SETOF custom.item
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  item custom.item := ROW(0, 'red', note);
BEGIN
  FOR i IN 1 .. coalesce(v, 1) % 3 LOOP
    item.v := i;
    RETURN NEXT item;
  END LOOP;
END $$;

CREATE FUNCTION custom.pieces_sql(v int, note text) RETURNS SETOF custom.item LANGUAGE sql STABLE
AS $$ SELECT i::custom.whole, 'red', note FROM generate_series(1, coalesce(v, 1) % 3) i $$;

CREATE FUNCTION custom.is_odd(v custom.whole) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN 1 / (v % 2) <> 0;
EXCEPTION WHEN division_by_zero THEN
  RETURN false;
END $$;

-- Aggregates.  Only trail_in_place depends on the order of its rows.

CREATE TYPE custom.tally AS (rows bigint, total custom.whole, counts int[], most text);

CREATE FUNCTION custom.tally_add(state custom.tally, v int, note text) RETURNS custom.tally
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  state.rows := state.rows + 1;
  IF v IS NOT NULL THEN
    state.total := state.total + v;
    state.counts[1 + abs(v) % 2] := state.counts[1 + abs(v) % 2] + 1;
  END IF;
  state.most := greatest(state.most, note);
  RETURN state;
END $$;

CREATE FUNCTION custom.tally_merge(a custom.tally, b custom.tally) RETURNS custom.tally
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
  b.rows := a.rows + b.rows;
  b.total := a.total + b.total;
  b.counts := ARRAY[a.counts[1] + b.counts[1], a.counts[2] + b.counts[2]];
  b.most := greatest(a.most, b.most);
  RETURN b;
END $$;

-- It changes its argument, which must leave the aggregate's state alone.
CREATE FUNCTION custom.tally_end(state custom.tally) RETURNS custom.tally
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  state.rows := -state.rows;
  state.most := md5(state.most);
  RETURN state;
END $$;

CREATE AGGREGATE custom.tally_in_place(int, text) (
  stype = custom.tally, initcond = '(0,0,"{0,0}",)',
  sfunc = custom.tally_add, combinefunc = custom.tally_merge, finalfunc = custom.tally_end);

CREATE FUNCTION custom.tally_add_sql(state custom.tally, v int, note text) RETURNS custom.tally
LANGUAGE sql IMMUTABLE
RETURN ROW(coalesce(state.rows, 0) + 1, coalesce(state.total, 0) + coalesce(v, 0), '{}',
           least(state.most, note))::custom.tally;

CREATE AGGREGATE custom.tally_sql(int, text) (stype = custom.tally, sfunc = custom.tally_add_sql);

CREATE DOMAIN custom.counts AS int[] CHECK (0 <= ALL (VALUE));

CREATE FUNCTION custom.count_up(counts custom.counts, v int) RETURNS custom.counts
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
  counts[abs(v) % 3] := counts[abs(v) % 3] + 1;
  RETURN counts;
END $$;

CREATE FUNCTION custom.count_down(counts custom.counts, v int) RETURNS custom.counts
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
  counts[abs(v) % 3] := counts[abs(v) % 3] - 1;
  RETURN counts;
END $$;

CREATE AGGREGATE custom.histogram_in_place(int) (
  stype = custom.counts, initcond = '[0:2]={0,0,0}', sfunc = custom.count_up,
  mstype = custom.counts, minitcond = '[0:2]={0,0,0}', msfunc = custom.count_up,
  minvfunc = custom.count_down);

CREATE FUNCTION custom.append(trail anycompatiblearray, value anycompatible)
RETURNS anycompatiblearray LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  trail := array_append(trail, value);
  RETURN trail;
END $$;

CREATE AGGREGATE custom.trail_in_place(anycompatible) (
  stype = anycompatiblearray, sfunc = custom.append);

CREATE FUNCTION custom.set_merge(a text[], b text[]) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT DISTINCT unnest(a || b) ORDER BY 1);

CREATE FUNCTION custom.set_add(members text[], member text) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN custom.set_merge(members, ARRAY[member]);

CREATE AGGREGATE custom.set_sql(text) (
  stype = text[], initcond = '{}', sfunc = custom.set_add, combinefunc = custom.set_merge);

-- These return one argument or the other, and their first state is the first value.
CREATE FUNCTION custom.greater(a anyelement, b anyelement) RETURNS anyelement
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
  IF a > b THEN
    RETURN a;
  END IF;
  RETURN b;
END $$;

CREATE AGGREGATE custom.max_in_place(anyelement) (
  stype = anyelement, sfunc = custom.greater, combinefunc = custom.greater);

CREATE FUNCTION custom.lesser(a anyelement, b anyelement) RETURNS anyelement
LANGUAGE sql IMMUTABLE STRICT AS 'SELECT least(a, b)';

CREATE AGGREGATE custom.min_sql(anyelement) (stype = anyelement, sfunc = custom.lesser);

CREATE FUNCTION custom.plus(total custom.whole, v custom.whole) RETURNS custom.whole
LANGUAGE plpgsql IMMUTABLE STRICT AS 'BEGIN RETURN total + v; END';

CREATE AGGREGATE custom.sum_pl(custom.whole) (
  stype = custom.whole, sfunc = custom.plus, combinefunc = custom.plus);

-- It fails on a multiple of 5, and only after it has changed its state.
CREATE FUNCTION custom.picky_add(state custom.tally, v int, note text) RETURNS custom.tally
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  state.rows := state.rows + 1;
  state.most := greatest(state.most, note);
  state.total := state.total + coalesce(100 / (v % 5), 0);
  RETURN state;
END $$;

CREATE AGGREGATE custom.picky_in_place(int, text) (
  stype = custom.tally, initcond = '(0,0,"{0,0}",)',
  sfunc = custom.picky_add, combinefunc = custom.tally_merge, finalfunc = custom.tally_end);
