# shellcheck shell=bash
#
# Servers that load pgaudit and pg_stat_statements beside Weir.  Call scratch_install first.

audit_is_possible() {
	local extensions

	extensions=$(pg_config --sharedir)/extension
	[ -f "$extensions/pgaudit.control" ] && [ -f "$extensions/pg_stat_statements.control" ]
}

# audit_template first | last: has all further servers load the two before Weir or after it.
#
# The settings are in postgresql.auto.conf, which overrides what a test puts in postgresql.conf.
# Every database has pgaudit's event triggers.
audit_template() {
	local template=$TMPDIR/template-$1 libraries='pgaudit, pg_stat_statements, weir' database

	[ "$1" = first ] || libraries='weir, pg_stat_statements, pgaudit'
	cp -R "$WEIR_TEMPLATE" "$template"
	chmod 700 "$template"
	printf '%s\n' "shared_preload_libraries = '$libraries'" 'pgaudit.log = all' \
		'pgaudit.log_relation = on' 'pgaudit.log_parameter = on' \
		'pg_stat_statements.track = all' >>"$template/postgresql.auto.conf"
	give_to_server "$template"
	for database in postgres template0 template1; do
		as_server postgres --single -F -D "$template" -c exit_on_error=on -c pgaudit.log=none \
			-c log_min_messages=fatal "$database" <<<'CREATE EXTENSION pgaudit SCHEMA pg_catalog' >/dev/null
	done
	WEIR_TEMPLATE=$template
}

# audit_check NAME: a check that a new server audits.  Only an event trigger knows the table's name.
audit_check() {
	scratch_start "audited-$1" || return
	psql -Xq -c 'CREATE TABLE audited ()'
	scratch_stop
	grep 'AUDIT: .*CREATE TABLE,TABLE,public.audited' "$PGHOST/log"
}
