
-- What each view's state means; see catalog/manifest.h.
CREATE TABLE weir_internal.manifests (
	id bigint PRIMARY KEY,
	manifest jsonb NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('weir_internal.manifests', '');
