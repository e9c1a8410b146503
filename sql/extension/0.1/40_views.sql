-- Continuous views.  Only Weir and a restore may attach these two triggers.

CREATE FUNCTION weir_internal.guard() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'weir_guard';
REVOKE EXECUTE ON FUNCTION weir_internal.guard() FROM PUBLIC;

CREATE FUNCTION weir_internal.follow() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'weir_follow';
REVOKE EXECUTE ON FUNCTION weir_internal.follow() FROM PUBLIC;

CREATE FUNCTION weir.rebuild(view regclass, force boolean DEFAULT false) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'weir_rebuild';
COMMENT ON FUNCTION weir.rebuild(regclass, boolean) IS
    'Computes a continuous view again from the retained events';

