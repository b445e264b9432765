/* Control messages, to a runtime that starts empty. */
#include "target.h"

#include "targets/session.h"

static void run_control(struct bytes input)
{
    struct settings settings;
    session_settings(&settings);
    int refusals = session_run(&settings, input);
    require(refusals >= 0);
    accepted_inputs += refusals == 0;
    settings_free(&settings);
}

static void mutate_script(struct mutation *mutation)
{
    mutate_text(mutation, "_|m|s|x|y|h|w|0 |1 |-1 |< |*1 |*66000 |!30 |linear|dynamic|cell|series|"
                          "external|weights|archive|memory|device=cuda|cpu=0|wait=adaptive|fifo=1|"
                          "default=on|instances=2|backend=onnxruntime|on-swap=reset|stream=s");
}

const struct fuzz_target control_target = {"control", sessions_prepare, run_control,
                                           .mutate = mutate_script};
