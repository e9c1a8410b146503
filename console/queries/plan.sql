-- A view's definition, options and operators.
SELECT json_build_object(
	'definition', definition, 'options', options, 'operators', ARRAY(SELECT weir.explain(view)))
FROM weir.views
WHERE view = $1::oid
