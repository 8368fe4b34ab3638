/* allot-sim replay: a recorded load, played against other definitions. */
#pragma once

#include "base/failure.h"

bool replay_main(char **words, struct failure *failure);
