"""A stream of sales, and their totals."""

from alembic import op

revision = "totals"
down_revision = None


def upgrade() -> None:
    op.execute("CREATE FOREIGN TABLE sales (shop int, amount int) SERVER weir")
    op.execute("""CREATE TABLE totals WITH (continuous) AS
                  SELECT shop, count(*), sum(amount) FROM sales GROUP BY shop""")
    op.create_index("totals_shop", "totals", ["shop"])


def downgrade() -> None:
    op.drop_table("totals")
    op.execute("DROP FOREIGN TABLE sales")
