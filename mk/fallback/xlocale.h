/*
 * conda-forge's PostgreSQL 18 was built against a glibc that still had this header, and asks for
 * it.  Since glibc 2.26 its contents are in <locale.h>.
 */
#include <locale.h>
