// With pgx: go run . in this directory, and PGHOST and the like name the database.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	db, err := pgx.Connect(ctx, "")
	if err != nil {
		return err
	}
	defer db.Close(ctx)

	_, err = db.Exec(ctx, `
		CREATE FOREIGN TABLE go_sales (shop int, amount int) SERVER weir;
		CREATE TABLE go_takings WITH (continuous) AS
		  SELECT shop, sum(amount) FROM go_sales GROUP BY shop`)
	if err != nil {
		return err
	}

	// The view shows all of a transaction's events, or none.
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO go_sales VALUES ($1, $2)", 1, 10); err != nil {
			return err
		}
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"go_sales"}, []string{"shop", "amount"},
			pgx.CopyFromRows([][]any{{2, 5}, {1, 20}}))
		return err
	})
	if err != nil {
		return err
	}

	if _, err = db.Exec(ctx, "SELECT weir.flush($1)", "go_takings"); err != nil {
		return err
	}
	rows, err := db.Query(ctx, "SELECT * FROM go_takings ORDER BY shop")
	if err != nil {
		return err
	}
	var shop, total int64
	_, err = pgx.ForEachRow(rows, []any{&shop, &total}, func() error {
		_, err := fmt.Printf("%d: %d\n", shop, total)
		return err
	})
	if err != nil {
		return err
	}

	_, err = db.Exec(ctx, "DROP FOREIGN TABLE go_sales CASCADE")
	return err
}
