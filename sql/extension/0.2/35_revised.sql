
-- Its definition has changed, and the next step does the chores in its manifest.
ALTER TABLE weir_internal.progress ADD revised boolean NOT NULL DEFAULT false;
