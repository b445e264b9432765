/* Times each step, by standing in for its entry. An instance that is not timed pays nothing. */
#include "backends/native/program.h"
#include "shm/clock.h"

static struct step *first_step(const struct frame *frame)
{
    return frame->bodies[0].first;
}

static int run_timed(const struct op_call *call)
{
    const struct step *step = call_step(call);
    struct node_timer *timer = step->frame->machine->observer;
    int64_t earlier_ns = timer->total_ns;
    int64_t start = clock_now();
    int status = step->unobserved(call);
    int64_t ns = clock_now() - start;

    /* The steps of its subgraphs have added theirs meanwhile. */
    struct node_time *node = &timer->nodes[step - first_step(step->frame)];
    node->ns += ns - timer->clock_ns - (timer->total_ns - earlier_ns);
    node->calls++;
    timer->total_ns = earlier_ns + ns + timer->clock_ns;
    return status;
}

static void describe(const struct step *step, struct node_time *time)
{
    const struct node *node = step->scheduled->node;
    const struct tensor *output = node->output_count ? step->call.outputs[0] : NULL;
    *time = (struct node_time){
        .name = *node->name || !node->output_count ? node->name : node->outputs[0]->name,
        .type = node->type,
        .shape = output ? output->shape : SHAPE_UNKNOWN,
        .is_ahead = node->is_ahead,
    };
}

void native_time_nodes(struct instance *instance, struct node_timer *timer)
{
    struct machine *machine = (struct machine *)instance;
    machine->observer = timer;
    for (uint32_t i = 0; i < machine->schedule->step_count; i++) {
        if (timer)
            describe(&first_step(machine->frame)[i], &timer->nodes[i]);
        for (size_t frame = 0; frame < machine->frame_count; frame++) {
            struct step *step = &first_step(&machine->frames[frame])[i];
            if (timer)
                step->unobserved = step->run;
            step->run = timer ? run_timed : step->unobserved;
        }
    }
}
