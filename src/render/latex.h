/* Users' text in LaTeX. */
#ifndef JOULES_RENDER_LATEX_H
#define JOULES_RENDER_LATEX_H

#include "base/text.h"

/* The result needs no package, and compiles with any engine. Control characters become \xNN. */
void text_add_latex(struct text *out, const char *string);

#endif
