/* The subcommands, each in the file of its name. See struct cli_command. */
#pragma once
