
-- Version 0.1 indexed toasted entries under no TID, and so could neither find nor delete them.
REINDEX INDEX weir_internal.cold_pkey;
DELETE FROM weir_internal.cold c
WHERE NOT EXISTS (SELECT FROM weir_internal.progress p WHERE p.id OPERATOR(pg_catalog.=) c.state);
