
-- While it is to be computed again: by input, the first entry of a stream that it had not read.
ALTER TABLE weir_internal.progress ADD unread bigint[];
