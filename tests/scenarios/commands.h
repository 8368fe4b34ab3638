/* What a line of a scenario can say. */
#pragma once

#include "stage.h"

/* Carries out the command, whose words it cuts apart in place. A failure becomes a line that is
 * seen. False if there is no such command. */
bool command_run(struct stage *stage, char *line);
