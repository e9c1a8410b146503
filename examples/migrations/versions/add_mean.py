"""A further column.  It comes from the view's state, so it covers events that are long gone."""

from alembic import op

revision = "mean"
down_revision = "totals"


def upgrade() -> None:
    op.execute("""CREATE TABLE totals WITH (continuous, replace) AS
                  SELECT shop, count(*), sum(amount), sum(amount) / count(*) AS mean
                  FROM sales GROUP BY shop""")


def downgrade() -> None:
    raise RuntimeError("a continuous view cannot lose a column and keep its history")
