-- Only this script needs it.
DROP PROCEDURE perfce_store.create_window_function;
