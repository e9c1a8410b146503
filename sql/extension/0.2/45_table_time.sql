
-- By input, a TableTime.  NULL unless the view has option "time".
ALTER TABLE weir_internal.progress ADD table_times bigint[];
