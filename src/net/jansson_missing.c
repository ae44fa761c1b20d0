/* What a build without jansson has in place of relay_body.c. */
#include "net/relay_request.h"

int body_to_query(const char *body, size_t length, struct text *query, const char **why)
{
    (void)body, (void)length, (void)query;
    *why = "this relay was built without jansson, which the routes of Zeus 0.13 and older need; "
           "install libjansson-dev and build joules again";
    return 501;
}
