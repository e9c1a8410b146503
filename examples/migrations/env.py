"""Alembic's environment. It hides continuous views from --autogenerate, which would drop them."""

from alembic import context
from sqlalchemy import MetaData, create_engine, text

# Your application's tables.
metadata = MetaData()

# The views, and the partitions of those that have partition_by.
VIEWS = """SELECT nullif(nspname, current_schema), relname
           FROM weir.views
           LEFT JOIN LATERAL pg_partition_tree(view) ON true
           JOIN pg_class c ON c.oid = coalesce(relid, view)
           JOIN pg_namespace n ON n.oid = relnamespace"""


def include_name(name: str | None, kind: str, parents: dict[str, str | None]) -> bool:
    if kind == "schema":
        return name not in ("weir", "weir_internal")
    if kind == "table":
        return (parents["schema_name"], name) not in context.get_bind().execute(text(VIEWS)).all()
    return True


with create_engine(context.config.get_main_option("sqlalchemy.url")).connect() as connection:
    context.configure(connection=connection, target_metadata=metadata, include_name=include_name)
    with context.begin_transaction():
        context.run_migrations()
