# A step no longer ends within a transaction, so it takes two to watch a view between its steps.
s/^\(INSERT INTO readings SELECT generate_series\)(1, 400000);$/DO $$BEGIN \1(1, 100000); COMMIT; PERFORM weir.flush(); \1(100001, 400000); END$$;/
