COMMENT ON FUNCTION weir.resume IS
	'Lets a paused or stopped continuous view go on, or the stopped sources of a stream';
