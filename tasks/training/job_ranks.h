// What each rank takes of a job: a device, threads, and a share of every batch.
#pragma once

#include "weft/formats/data_order.h"
#include "weft/tasks/training/job_folder.h"

namespace weft {

inline Ranks ranks_of(const TrainingJob& job) { return job.training.ranks.value_or(Ranks()); }

/// Gives the job this rank's device and threads, and leaves its messages and its observer's calls to the leader.
void take_place(TrainingJob& job, JobObserver& observer);

/// Keeps the job's GPU current. CUDA takes hundreds of megabytes on any GPU that a thread turns to, so ranks that went
/// back to the first after each call would fill it.
cuda::DeviceScope stay_on_device(const TrainingJob& job);

/// Leaves in a step's batches what this rank computes, which may be nothing. `tokens` has the length of each example.
/// A batch is cut into runs of about equally many tokens; but one for embedding, whose examples are each other's
/// negatives, goes whole to the rank whose turn it is.
std::function<void(StepExamples&)> share_of_steps(const TrainingJob& job, const std::vector<int32_t>& tokens);

/// Throws unless this rank has the leader's model, data, settings and step.
void require_same_job(const TrainingJob& job, const JobInputs& inputs, int64_t steps, const JobState& state);

/// The evaluation of all ranks' batches.
Evaluation combined(const Ranks& ranks, const Evaluation& own);

}  // namespace weft
