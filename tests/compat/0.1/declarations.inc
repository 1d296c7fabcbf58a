#include "tensor/mesh.hpp"
void use_tensor_mesh() {
  (void)kMaxRanks;
  (void)kMaxMeshAxes;
  (void)MeshAxis{.name = a<std::string>(), .size = a<int>(), .latency = a<double>(), .bandwidth = a<double>()};
  (void)MeshAxis{a<std::string>(), a<int>(), a<double>(), a<double>()};
  (void)Mesh();
  (void)Mesh(a<std::vector<MeshAxis>>());
  gives<Mesh>(Mesh::of(a<const std::vector<int>&>()));
  gives<Mesh>(a<const Mesh&>().sub_mesh(a<const std::vector<std::string>&>()));
  gives<int>(a<const Mesh&>().ndim());
  gives<const std::vector<MeshAxis>&>(a<const Mesh&>().axes());
  gives<int>(a<const Mesh&>().size(a<int>()));
  gives<int>(a<const Mesh&>().size());
  gives<int>(a<const Mesh&>().world_size());
  gives<int>(a<const Mesh&>().copies());
  gives<int>(a<const Mesh&>().stride(a<int>()));
  gives<int>(a<const Mesh&>().coordinate(a<int>(), a<int>()));
  gives<int>(a<const Mesh&>().peer(a<int>(), a<int>(), a<int>()));
  gives<int>(a<const Mesh&>().index_of(a<int>()));
  gives<int>(a<const Mesh&>().member(a<int>(), a<int>()));
  gives<bool>(a<const Mesh&>().timed());
  gives<uint64_t>(a<const Mesh&>().hash());
  gives<bool>(a<const Mesh&>().operator==(a<const Mesh&>()));
  gives<std::string>(to_string(a<const Mesh&>()));
}
#include "collectives/axis_set.hpp"
void use_collectives_axis_set() {
  static_assert(std::is_same_v<AxisSet, unsigned int>);
  gives<unsigned int>(axis_bit(a<int>()));
  gives<bool>(contains(a<unsigned int>(), a<int>()));
  gives<int>(first_axis(a<unsigned int>()));
  gives<unsigned int>(without_first(a<unsigned int>()));
  gives<int>(group_size(a<const Mesh&>(), a<unsigned int>()));
  gives<int>(offset_along(a<const Mesh&>(), a<unsigned int>(), a<int>()));
  gives<std::vector<int>>(group_offsets(a<const Mesh&>(), a<unsigned int>()));
  gives<std::vector<int>>(list_axes(a<unsigned int>()));
  gives<unsigned int>(axis_set(a<const std::vector<int>&>()));
}
#include "tensor/function_ref.hpp"
void use_tensor_function_ref() {
  { using shardsim::FunctionRef; }
}
#include "tensor/dtype.hpp"
void use_tensor_dtype() {
  static_assert(int(DType::boolean) == 0 && int(DType::uint8) == 1 && int(DType::int8) == 2 && int(DType::int32) == 3 && int(DType::int64) == 4 && int(DType::float16) == 5 && int(DType::bfloat16) == 6 && int(DType::float32) == 7 && int(DType::float64) == 8);
  (void)kAllDTypes;
  gives<bool>(is_floating(a<DType>()));
  gives<bool>(is_half(a<DType>()));
  gives<bool>(is_integer(a<DType>()));
  gives<int64_t>(item_size(a<DType>()));
  gives<DType>(compute_dtype(a<DType>()));
  gives<double>(unit_roundoff(a<DType>()));
  gives<double>(lowest_value(a<DType>()));
  gives<double>(highest_value(a<DType>()));
  gives<DType>(promote_types(a<DType>(), a<DType>()));
  gives<bool>(can_cast(a<DType>(), a<DType>()));
  gives<std::string_view>(to_string(a<DType>()));
  gives<std::optional<DType>>(parse_dtype(a<std::string_view>()));
}
#include "tensor/scalar.hpp"
void use_tensor_scalar() {
  (void)Scalar();
  (void)Scalar(a<bool>());
  (void)Scalar(a<int>());
  (void)Scalar(a<int64_t>());
  (void)Scalar(a<double>());
  gives<DType>(a<const Scalar&>().dtype());
  gives<bool>(a<const Scalar&>().is_floating());
  gives<double>(a<const Scalar&>().to_double());
  gives<int64_t>(a<const Scalar&>().to_int());
  gives<bool>(a<const Scalar&>().to_bool());
  gives<Scalar>(a<const Scalar&>().cast(a<DType>()));
  gives<bool>(a<const Scalar&>().operator==(a<const Scalar&>()));
  gives<std::string>(to_string(a<const Scalar&>()));
}
#include "tensor/shape.hpp"
void use_tensor_shape() {
  static_assert(std::is_same_v<Shape, std::vector<int64_t>>);
  (void)kMaxDims;
  gives<int64_t>(element_count(a<const std::vector<int64_t>&>()));
  gives<int64_t>(ceil_div(a<int64_t>(), a<int64_t>()));
  gives<std::vector<int64_t>>(contiguous_strides(a<const std::vector<int64_t>&>()));
  gives<std::vector<int64_t>>(broadcast_shapes(a<const std::vector<int64_t>&>(), a<const std::vector<int64_t>&>()));
  gives<int>(wrap_dim(a<int64_t>(), a<int64_t>()));
  gives<std::optional<std::vector<int64_t>>>(view_strides(a<const std::vector<int64_t>&>(), a<const std::vector<int64_t>&>(), a<const std::vector<int64_t>&>()));
  gives<std::vector<int64_t>>(unravel(a<int64_t>(), a<const std::vector<int64_t>&>()));
  gives<std::string>(to_string(a<const std::vector<int64_t>&>()));
}
#include "tensor/tensor.hpp"
void use_tensor_tensor() {
  (void)Tensor();
  gives<Tensor>(Tensor::meta(a<std::vector<int64_t>>(), a<DType>()));
  gives<Tensor>(Tensor::meta(a<std::vector<int64_t>>(), a<std::vector<int64_t>>(), a<DType>()));
  gives<Tensor>(Tensor::empty(a<std::vector<int64_t>>(), a<DType>()));
  gives<Tensor>(Tensor::zeros(a<std::vector<int64_t>>(), a<DType>()));
  gives<Tensor>(Tensor::full(a<std::vector<int64_t>>(), a<const Scalar&>(), a<DType>()));
  gives<Tensor>(Tensor::of(a<std::vector<int64_t>>(), a<const std::vector<double>&>(), a<DType>()));
  gives<Tensor>(Tensor::of(a<std::vector<int64_t>>(), a<const std::vector<double>&>()));
  gives<Tensor>(Tensor::of_integers(a<std::vector<int64_t>>(), a<const std::vector<int64_t>&>(), a<DType>()));
  gives<Tensor>(Tensor::of_integers(a<std::vector<int64_t>>(), a<const std::vector<int64_t>&>()));
  gives<Tensor>(Tensor::iota(a<std::vector<int64_t>>()));
  gives<Tensor>(Tensor::borrow(a<void*>(), a<std::shared_ptr<void>>(), a<std::vector<int64_t>>(), a<std::vector<int64_t>>(), a<DType>()));
  gives<bool>(a<const Tensor&>().defined());
  gives<bool>(a<const Tensor&>().is_meta());
  gives<DType>(a<const Tensor&>().dtype());
  gives<const std::vector<int64_t>&>(a<const Tensor&>().shape());
  gives<const std::vector<int64_t>&>(a<const Tensor&>().strides());
  gives<int>(a<const Tensor&>().ndim());
  gives<int64_t>(a<const Tensor&>().size(a<int64_t>()));
  gives<int64_t>(a<const Tensor&>().numel());
  gives<int64_t>(a<const Tensor&>().bytes());
  gives<bool>(a<const Tensor&>().is_contiguous());
  gives<bool>(a<const Tensor&>().shares_storage(a<const Tensor&>()));
  gives<const std::shared_ptr<void>&>(a<const Tensor&>().storage());
  gives<Scalar>(a<const Tensor&>().at(a<int64_t>()));
  a<const Tensor&>().set(a<int64_t>(), a<const Scalar&>());
  gives<std::vector<double>>(a<const Tensor&>().to_doubles());
  gives<std::vector<int64_t>>(a<const Tensor&>().to_integers());
  gives<Tensor>(a<const Tensor&>().as_meta());
  gives<Tensor>(a<const Tensor&>().as_strided(a<std::vector<int64_t>>(), a<std::vector<int64_t>>(), a<int64_t>()));
  gives<Tensor>(a<const Tensor&>().as_strided(a<std::vector<int64_t>>(), a<std::vector<int64_t>>()));
  gives<Tensor>(a<const Tensor&>().narrow(a<int64_t>(), a<int64_t>(), a<int64_t>(), a<int64_t>()));
  gives<Tensor>(a<const Tensor&>().narrow(a<int64_t>(), a<int64_t>(), a<int64_t>()));
  gives<Tensor>(a<const Tensor&>().select(a<int64_t>(), a<int64_t>()));
  gives<Tensor>(a<const Tensor&>().permute(a<const std::vector<int64_t>&>()));
  gives<Tensor>(a<const Tensor&>().transpose(a<int64_t>(), a<int64_t>()));
  gives<Tensor>(a<const Tensor&>().unsqueeze(a<int64_t>()));
  gives<Tensor>(a<const Tensor&>().expand(a<const std::vector<int64_t>&>()));
  gives<Tensor>(a<const Tensor&>().reshape(a<std::vector<int64_t>>()));
  gives<Tensor>(a<const Tensor&>().contiguous());
  gives<Tensor>(a<const Tensor&>().to(a<DType>()));
  gives<Tensor>(a<const Tensor&>().dense(a<DType>()));
  gives<Tensor>(a<const Tensor&>().clone());
  a<const Tensor&>().copy_from(a<const Tensor&>());
  a<const Tensor&>().fill(a<const Scalar&>());
  static_assert(std::is_same_v<Tensors, std::vector<Tensor>>);
  gives<bool>(repeats_elements(a<const Tensor&>()));
  gives<bool>(identical(a<const Tensor&>(), a<const Tensor&>()));
  gives<uint64_t>(digest(a<const Tensor&>()));
  gives<std::string>(describe(a<const Tensor&>()));
  gives<std::string>(format_values(a<const Tensor&>(), a<int64_t>()));
  gives<std::string>(format_values(a<const Tensor&>()));
}
#include "tensor/placement.hpp"
void use_tensor_placement() {
  static_assert(int(Reduction::sum) == 0 && int(Reduction::avg) == 1 && int(Reduction::max) == 2 && int(Reduction::min) == 3 && int(Reduction::product) == 4 && int(Reduction::norm) == 5);
  (void)Placement{.kind = a<Placement::Kind>(), .reduction = a<Reduction>(), .masked = a<bool>(), .dim = a<int>(), .factor = a<int64_t>(), .order = a<double>()};
  (void)Placement{a<Placement::Kind>(), a<Reduction>(), a<bool>(), a<int>(), a<int64_t>(), a<double>()};
  static_assert(int(Placement::Kind::replicate) == 0 && int(Placement::Kind::shard) == 1 && int(Placement::Kind::partial) == 2);
  gives<Placement>(Placement::replicate());
  gives<Placement>(Placement::shard(a<int>(), a<int64_t>()));
  gives<Placement>(Placement::shard(a<int>()));
  gives<Placement>(Placement::partial(a<Reduction>()));
  gives<Placement>(Placement::partial());
  gives<Placement>(Placement::mask_partial());
  gives<Placement>(Placement::norm_partial(a<double>()));
  gives<bool>(a<const Placement&>().is_replicate());
  gives<bool>(a<const Placement&>().is_shard());
  gives<bool>(a<const Placement&>().is_shard(a<int>()));
  gives<bool>(a<const Placement&>().is_partial());
  gives<bool>(a<const Placement&>().is_partial(a<Reduction>()));
  gives<bool>(a<const Placement&>().operator==(a<const Placement&>()));
  static_assert(std::is_same_v<Placements, std::vector<Placement>>);
  (void)TensorSpec{.meta = a<Tensor>(), .mesh = a<Mesh>(), .placements = a<std::vector<Placement>>()};
  (void)TensorSpec{a<Tensor>(), a<Mesh>(), a<std::vector<Placement>>()};
  gives<bool>(a<const TensorSpec&>().operator==(a<const TensorSpec&>()));
  gives<std::vector<Placement>>(replicated(a<const Mesh&>()));
  gives<bool>(has_partial(a<const std::vector<Placement>&>()));
  gives<bool>(reductions_commute(a<const std::vector<Placement>&>()));
  gives<bool>(can_be_pending(a<DType>(), a<Reduction>()));
  gives<std::vector<Placement>>(checked_placements(a<std::vector<Placement>>(), a<const Tensor&>(), a<const Mesh&>()));
  gives<uint64_t>(hash_placements(a<const std::vector<Placement>&>()));
  gives<uint64_t>(hash_spec(a<const TensorSpec&>()));
  gives<std::string_view>(to_string(a<Reduction>()));
  gives<std::string>(to_string(a<const Placement&>()));
  gives<std::string>(to_string(a<const std::vector<Placement>&>()));
  gives<std::string>(to_string(a<const TensorSpec&>()));
  gives<std::vector<Placement>>(parse_placements(a<std::string_view>()));
}
#include "collectives/plan.hpp"
void use_collectives_plan() {
  static_assert(int(Planner::direct) == 0 && int(Planner::stepwise) == 1);
  (void)Cost{.traffic = a<int64_t>(), .collectives = a<int64_t>(), .seconds = a<double>()};
  (void)Cost{a<int64_t>(), a<int64_t>(), a<double>()};
  gives<Cost&>(a<Cost&>().operator+=(a<const Cost&>()));
  (void)PlanStep{.kind = a<PlanStep::Kind>(), .axes = a<std::vector<int>>(), .from = a<std::vector<Placement>>(), .to = a<std::vector<Placement>>(), .cost = a<Cost>()};
  (void)PlanStep{a<PlanStep::Kind>(), a<std::vector<int>>(), a<std::vector<Placement>>(), a<std::vector<Placement>>(), a<Cost>()};
  static_assert(int(PlanStep::Kind::local) == 0 && int(PlanStep::Kind::all_gather) == 1 && int(PlanStep::Kind::all_reduce) == 2 && int(PlanStep::Kind::reduce_scatter) == 3 && int(PlanStep::Kind::all_to_all) == 4 && int(PlanStep::Kind::exchange) == 5);
  (void)Plan{.source = a<TensorSpec>(), .target = a<std::vector<Placement>>(), .steps = a<std::vector<PlanStep>>(), .cost = a<Cost>()};
  (void)Plan{a<TensorSpec>(), a<std::vector<Placement>>(), a<std::vector<PlanStep>>(), a<Cost>()};
  gives<Plan>(plan_redistribution(a<const TensorSpec&>(), a<const std::vector<Placement>&>(), a<Planner>()));
  gives<Plan>(plan_redistribution(a<const TensorSpec&>(), a<const std::vector<Placement>&>()));
  gives<Cost>(redistribution_cost(a<const TensorSpec&>(), a<const std::vector<Placement>&>(), a<Planner>()));
  gives<Cost>(redistribution_cost(a<const TensorSpec&>(), a<const std::vector<Placement>&>()));
  for_each_transfer(a<const Plan&>(), a<FunctionRef<void (int, int, int64_t)>>());
  gives<std::string>(describe(a<const PlanStep&>(), a<const Mesh&>()));
}
#include "collectives/move.hpp"
void use_collectives_move() {
  (void)Move(a<const Tensor&>(), a<const Mesh&>(), a<const std::vector<Placement>&>(), a<const std::vector<Placement>&>());
  a<Move&>().keep_replicas_apart();
  gives<unsigned int>(a<const Move&>().unchanged_replicas());
  gives<unsigned int>(a<const Move&>().owners());
  gives<unsigned int>(a<const Move&>().exchanged());
  gives<unsigned int>(a<const Move&>().moving());
  (void)a<Move&>().meta;
  (void)a<Move&>().mesh;
  (void)a<Move&>().from;
  (void)a<Move&>().to;
  (void)a<Move&>().source_shards;
  (void)a<Move&>().replicas;
  (void)a<Move&>().reduced;
  (void)a<Move&>().target_shards;
  (void)a<Move&>().gathered;
  (void)a<Move&>().padded;
  (void)a<Move&>().apart;
  (void)a<Move&>().same_cuts;
  gives<Cost>(cost_of(a<const Move&>()));
  gives<bool>(cheaper(a<const Cost&>(), a<const Cost&>()));
  gives<PlanStep>(step_of(a<const Move&>(), a<const Cost&>()));
  gives<Move>(move_of(a<const TensorSpec&>(), a<const PlanStep&>()));
}
#include "collectives/blocks.hpp"
void use_collectives_blocks() {
  (void)Block{.holder = a<int>(), .needer = a<int>(), .nearest = a<int>(), .size = a<int64_t>()};
  (void)Block{a<int>(), a<int>(), a<int>(), a<int64_t>()};
  (void)Slice{.block = a<int64_t>(), .begin = a<int64_t>(), .end = a<int64_t>()};
  (void)Slice{a<int64_t>(), a<int64_t>(), a<int64_t>()};
  gives<int64_t>(a<const Slice&>().size());
  (void)Stretch{.source = a<int64_t>(), .target = a<int64_t>(), .length = a<int64_t>()};
  (void)Stretch{a<int64_t>(), a<int64_t>(), a<int64_t>()};
  gives<int>(origin_of(a<const Move&>(), a<int>()));
  (void)Blocks(a<const Move&>());
  gives<int64_t>(a<const Blocks&>().count());
  gives<Block>(a<const Blocks&>().operator[](a<int64_t>()));
  a<const Blocks&>().for_each_stretch(a<const Slice&>(), a<FunctionRef<void (const Stretch&)>>());
  gives<Stretch>(a<const Blocks&>().as_one_stretch(a<const Slice&>()));
}
#include "collectives/hosting.hpp"
void use_collectives_hosting() {
  (void)Hosting{.ranks = a<int>(), .processes = a<int>()};
  (void)Hosting{a<int>(), a<int>()};
  gives<int>(a<const Hosting&>().first_rank(a<int>()));
  gives<int>(a<const Hosting&>().rank_count(a<int>()));
  gives<int>(a<const Hosting&>().process_of(a<int>()));
}
#include "collectives/transport.hpp"
void use_collectives_transport() {
  static_assert(std::is_same_v<Bytes, std::string>);
  (void)Transport::Outgoing{.process = a<int>(), .bytes = a<std::span<const std::byte>>()};
  (void)Transport::Outgoing{a<int>(), a<std::span<const std::byte>>()};
  (void)Transport::Incoming{.process = a<int>(), .bytes = a<std::span<std::byte>>()};
  (void)Transport::Incoming{a<int>(), a<std::span<std::byte>>()};
  gives<int>(a<const Transport&>().process());
  gives<int>(a<const Transport&>().processes());
  a<Transport&>().exchange(a<std::span<const Transport::Outgoing>>(), a<std::span<const Transport::Incoming>>());
  gives<std::vector<std::string>>(a<Transport&>().gather(a<std::string>()));
  gives<std::string>(a<Transport&>().broadcast(a<std::string>()));
  gives<bool>(a<Transport&>().all_equal(a<uint64_t>()));
  gives<std::unique_ptr<Transport>>(a<Transport&>().team(a<int>(), a<int>()));
  a<Transport&>().send(a<int>(), a<const std::string&>());
  gives<std::string>(a<Transport&>().receive(a<int>()));
  gives<std::unique_ptr<Transport>>(single_process_transport());
  gives<bool>(launched_by_mpi());
  gives<std::unique_ptr<Transport>>(job_transport());
  run_on_threads(a<int>(), a<FunctionRef<void (Transport&)>>());
}
#include "collectives/communicator.hpp"
void use_collectives_communicator() {
  (void)Communicator(a<Transport&>(), a<Hosting>());
  gives<std::vector<Tensor>>(a<Communicator&>().redistribute(a<const Plan&>(), a<std::span<const int>>(), a<std::vector<Tensor>>()));
  gives<std::vector<Tensor>>(a<Communicator&>().broadcast(a<const Mesh&>(), a<int>(), a<int>(), a<std::span<const int>>(), a<std::vector<Tensor>>()));
  gives<int64_t>(a<const Communicator&>().bytes_received());
  gives<Transport&>(a<const Communicator&>().transport());
  gives<const Hosting&>(a<const Communicator&>().hosting());
}
#include "collectives/cuts.hpp"
void use_collectives_cuts() {
  (void)Location{.holder = a<int>(), .position = a<int64_t>(), .extent = a<int64_t>(), .run = a<int64_t>()};
  (void)Location{a<int>(), a<int64_t>(), a<int64_t>(), a<int64_t>()};
  (void)Cuts(a<const Mesh&>(), a<const std::vector<Placement>&>(), a<int>(), a<unsigned int>());
  gives<unsigned int>(a<const Cuts&>().axes());
  gives<Location>(a<const Cuts&>().locate(a<int64_t>(), a<int64_t>()));
  gives<bool>(a<const Cuts&>().even(a<int64_t>()));
  gives<int64_t>(a<const Cuts&>().equal_range(a<int64_t>()));
}
#include "collectives/reduce.hpp"
void use_collectives_reduce() {
  (void)Reducer(a<const Move&>());
  a<const Reducer&>().reduce(a<std::span<const std::byte*const>>(), a<int64_t>(), a<std::byte*>());
  gives<Scalar>(target_identity(a<const Move&>()));
}
#include "collectives/schedule.hpp"
void use_collectives_schedule() {
  (void)Schedule(a<const Move&>(), a<const Hosting&>(), a<int>(), a<std::span<const int>>());
  (void)Schedule::Part{.slice = a<Slice>(), .tensor = a<int>()};
  (void)Schedule::Part{a<Slice>(), a<int>()};
  (void)Schedule::Channel{.process = a<int>(), .parts = a<std::vector<Schedule::Part>>()};
  (void)Schedule::Channel{a<int>(), a<std::vector<Schedule::Part>>()};
  (void)Schedule::Copy{.slice = a<Slice>(), .input = a<int>(), .output = a<int>()};
  (void)Schedule::Copy{a<Slice>(), a<int>(), a<int>()};
  (void)Schedule::Reduce{.result = a<Schedule::Part>(), .first_contributor = a<int>()};
  (void)Schedule::Reduce{a<Schedule::Part>(), a<int>()};
  (void)Schedule::Output{.shape = a<std::vector<int64_t>>(), .padded = a<bool>(), .viewed_input = a<int>(), .offset = a<int64_t>()};
  (void)Schedule::Output{a<std::vector<int64_t>>(), a<bool>(), a<int>(), a<int64_t>()};
  gives<int>(a<const Schedule&>().input_of(a<int>()));
  (void)a<Schedule&>().blocks;
  (void)a<Schedule&>().reducer;
  (void)a<Schedule&>().dtype;
  (void)a<Schedule&>().identity;
  (void)a<Schedule&>().in_place;
  (void)a<Schedule&>().first_rank;
  (void)a<Schedule&>().inputs;
  (void)a<Schedule&>().input_shapes;
  (void)a<Schedule&>().outputs;
  (void)a<Schedule&>().results;
  (void)a<Schedule&>().copies;
  (void)a<Schedule&>().sends;
  (void)a<Schedule&>().receives;
  (void)a<Schedule&>().contributors;
  (void)a<Schedule&>().reductions;
  (void)a<Schedule&>().contributions_out;
  (void)a<Schedule&>().contributions_in;
  (void)a<Schedule&>().results_out;
  (void)a<Schedule&>().rounds;
  (void)a<Schedule&>().bytes_received;
}
#include "collectives/execution.hpp"
void use_collectives_execution() {
  gives<std::vector<Tensor>>(execute(a<const Schedule&>(), a<const Hosting&>(), a<Transport&>(), a<std::vector<Tensor>>()));
}
#include "collectives/lone_move.hpp"
void use_collectives_lone_move() {
  gives<Tensor>(move_alone(a<const Move&>(), a<int>(), a<const Tensor&>()));
}
#include "collectives/overlap.hpp"
void use_collectives_overlap() {
  gives<int64_t>(staying_elements(a<const Move&>()));
}
#include "collectives/pending.hpp"
void use_collectives_pending() {
  (void)PendingArithmetic(a<const Move&>());
  a<const PendingArithmetic&>().before(a<std::vector<Tensor>&>());
  a<const PendingArithmetic&>().after(a<std::vector<Tensor>&>());
  gives<bool>(a<const PendingArithmetic&>().admits(a<const std::vector<Tensor>&>()));
}
#include "collectives/stepwise.hpp"
void use_collectives_stepwise() {
  gives<std::vector<PlanStep>>(plan_stepwise(a<const TensorSpec&>(), a<const std::vector<Placement>&>()));
}
#include "collectives/together.hpp"
void use_collectives_together() {
  run_together(a<Transport&>(), a<FunctionRef<void ()>>());
  gives<std::vector<std::string>>(share_with_all(a<Transport&>(), a<std::string>()));
}
#include "propagator/value.hpp"
void use_propagator_value() {
  (void)TensorRef{.id = a<int>()};
  (void)TensorRef{a<int>()};
  gives<bool>(a<const TensorRef&>().operator==(a<const TensorRef&>()));
  static_assert(int(Constant::strided) == 0 && int(Constant::contiguous_format) == 1 && int(Constant::preserve_format) == 2 && int(Constant::channels_last) == 3 && int(Constant::channels_last_3d) == 4);
  static_assert(int(Value::Kind::none) == 0 && int(Value::Kind::number) == 1 && int(Value::Kind::string) == 2 && int(Value::Kind::dtype) == 3 && int(Value::Kind::constant) == 4 && int(Value::Kind::tensor) == 5 && int(Value::Kind::list) == 6);
  (void)Value();
  (void)Value(a<bool>());
  (void)Value(a<int>());
  (void)Value(a<int64_t>());
  (void)Value(a<double>());
  (void)Value(a<const Scalar&>());
  (void)Value(a<const char*>());
  (void)Value(a<std::string>());
  (void)Value(a<DType>());
  (void)Value(a<Constant>());
  (void)Value(a<TensorRef>());
  (void)Value(a<const std::vector<int64_t>&>());
  gives<Value>(Value::list(a<std::vector<Value>>()));
  (void)Value(a<const Value&>());
  (void)Value(a<Value&&>());
  gives<Value&>(a<Value&>().operator=(a<const Value&>()));
  gives<Value&>(a<Value&>().operator=(a<Value&&>()));
  gives<Value::Kind>(a<const Value&>().kind());
  gives<bool>(a<const Value&>().is_none());
  gives<bool>(a<const Value&>().is_number());
  gives<bool>(a<const Value&>().is_tensor());
  gives<bool>(a<const Value&>().is_list());
  gives<const Scalar&>(a<const Value&>().number());
  gives<const std::string&>(a<const Value&>().string());
  gives<DType>(a<const Value&>().dtype());
  gives<Constant>(a<const Value&>().constant());
  gives<TensorRef>(a<const Value&>().tensor());
  gives<const std::vector<Value>&>(a<const Value&>().items());
  gives<std::vector<int64_t>>(a<const Value&>().integers());
  gives<bool>(a<const Value&>().operator==(a<const Value&>()));
  gives<uint64_t>(a<const Value&>().hash());
  static_assert(std::is_same_v<Values, std::vector<Value>>);
  static_assert(std::is_same_v<Keywords, std::vector<std::pair<std::string, Value>>>);
  gives<std::string>(to_string(a<const Value&>(), a<const std::vector<std::string>&>()));
  gives<std::string>(to_string(a<const Value&>()));
  collect_tensors(a<const Value&>(), a<std::vector<TensorRef>&>());
}
#include "tensor/error.hpp"
void use_tensor_error() {
  throw_refusal(a<fmt::basic_string_view<char>>(), a<fmt::basic_format_args<fmt::basic_format_context<fmt::appender, char>>>());
  throw_invalid(a<fmt::basic_string_view<char>>(), a<fmt::basic_format_args<fmt::basic_format_context<fmt::appender, char>>>());
  { using shardsim::refuse; }
  { using shardsim::reject; }
}
#include "propagator/call.hpp"
void use_propagator_call() {
  (void)Arg(a<const char*>());
  (void)Arg(a<std::string_view>());
  (void)Arg(a<int>());
  (void)a<Arg&>().name;
  (void)a<Arg&>().position;
  (void)Call();
  (void)Call(a<const Op&>(), a<std::vector<Value>>(), a<std::vector<Tensor>>());
  gives<const Op&>(a<const Call&>().op());
  gives<const std::vector<Value>&>(a<const Call&>().arguments());
  gives<const std::vector<Tensor>&>(a<const Call&>().tensors());
  gives<int>(a<const Call&>().position(a<Arg>()));
  gives<const Value&>(a<const Call&>().value(a<Arg>()));
  gives<bool>(a<const Call&>().has(a<Arg>()));
  gives<bool>(a<const Call&>().is_tensor(a<Arg>()));
  gives<int>(a<const Call&>().slot(a<Arg>()));
  gives<std::vector<int>>(a<const Call&>().slots(a<Arg>()));
  gives<Tensor>(a<const Call&>().tensor(a<Arg>()));
  gives<std::vector<Tensor>>(a<const Call&>().tensor_list(a<Arg>()));
  gives<const Scalar&>(a<const Call&>().scalar(a<Arg>()));
  gives<int64_t>(a<const Call&>().integer(a<Arg>()));
  gives<double>(a<const Call&>().real(a<Arg>()));
  gives<bool>(a<const Call&>().flag(a<Arg>()));
  gives<const std::string&>(a<const Call&>().string(a<Arg>()));
  gives<std::vector<int64_t>>(a<const Call&>().integers(a<Arg>()));
  gives<DType>(a<const Call&>().dtype_or(a<Arg>(), a<DType>()));
  gives<uint64_t>(a<const Call&>().random_key());
  gives<Call>(a<const Call&>().with_tensors(a<std::vector<Tensor>>()));
  gives<Call>(a<const Call&>().with(a<Arg>(), a<Value>()));
  gives<Call>(a<const Call&>().with_random_key(a<uint64_t>()));
  gives<Call>(a<const Call&>().as_meta());
  gives<std::string>(to_string(a<const Call&>(), a<const std::vector<std::string>&>()));
  gives<std::string>(to_string(a<const Call&>()));
  gives<DType>(result_type(a<const Call&>(), a<const std::vector<Arg>&>()));
}
#include "propagator/rule.hpp"
void use_propagator_rule() {
  (void)Rule{.inputs = a<std::vector<Placement>>(), .outputs = a<std::vector<Placement>>(), .even = a<bool>(), .nonempty = a<bool>(), .any_shard_kind = a<bool>()};
  (void)Rule{a<std::vector<Placement>>(), a<std::vector<Placement>>(), a<bool>(), a<bool>(), a<bool>()};
  gives<bool>(a<const Rule&>().operator==(a<const Rule&>()));
  static_assert(std::is_same_v<Rules, std::vector<Rule>>);
  gives<Rule>(parse_rule(a<std::string_view>()));
  gives<std::string>(to_string(a<const Rule&>()));
  (void)Query{.call = a<Call>(), .mesh = a<Mesh>(), .placements = a<std::vector<std::vector<Placement>>>(), .writes = a<std::vector<Query::Write>>()};
  (void)Query{a<Call>(), a<Mesh>(), a<std::vector<std::vector<Placement>>>(), a<std::vector<Query::Write>>()};
  (void)Query::Write{.output = a<int>(), .placements = a<std::vector<Placement>>(), .slot = a<int>()};
  (void)Query::Write{a<int>(), a<std::vector<Placement>>(), a<int>()};
  gives<bool>(a<const Query::Write&>().operator==(a<const Query::Write&>()));
  (void)Strategy{.inputs = a<std::vector<std::vector<Placement>>>(), .outputs = a<std::vector<std::vector<Placement>>>(), .cost = a<std::optional<Cost>>()};
  (void)Strategy{a<std::vector<std::vector<Placement>>>(), a<std::vector<std::vector<Placement>>>(), a<std::optional<Cost>>()};
  (void)Propagation{.accepted = a<bool>(), .placements = a<std::vector<std::vector<Placement>>>()};
  (void)Propagation{a<bool>(), a<std::vector<std::vector<Placement>>>()};
  gives<Propagation>(Propagation::accept(a<std::vector<std::vector<Placement>>>()));
  gives<Propagation>(Propagation::suggest(a<std::vector<std::vector<Placement>>>()));
  gives<Propagation>(propagate_einsum(a<const Query&>(), a<std::string_view>(), a<bool>()));
  gives<Propagation>(propagate_einsum(a<const Query&>(), a<std::string_view>()));
  gives<Propagation>(propagate_elementwise(a<const Query&>(), a<bool>()));
  gives<Propagation>(propagate_elementwise(a<const Query&>()));
}
#include "propagator/rule_set.hpp"
void use_propagator_rule_set() {
  (void)RuleSet(a<const Query&>(), a<const std::vector<Tensor>&>());
  gives<const Query&>(a<const RuleSet&>().query());
  gives<const Call&>(a<const RuleSet&>().call());
  gives<const std::vector<Tensor>&>(a<const RuleSet&>().outputs());
  (void)RuleSet::Placed{.arg = a<Arg>(), .placement = a<Placement>()};
  (void)RuleSet::Placed{a<Arg>(), a<Placement>()};
  gives<RuleSet&>(a<RuleSet&>().add(a<const std::vector<RuleSet::Placed>&>(), a<const std::vector<Placement>&>()));
  gives<RuleSet&>(a<RuleSet&>().add(a<Rule>()));
  gives<RuleSet&>(a<RuleSet&>().if_even());
  gives<RuleSet&>(a<RuleSet&>().if_nonempty());
  gives<RuleSet&>(a<RuleSet&>().plain_shards());
  gives<RuleSet&>(a<RuleSet&>().pattern(a<std::string_view>()));
  gives<RuleSet&>(a<RuleSet&>().elementwise());
  gives<RuleSet&>(a<RuleSet&>().linear(a<const std::vector<Arg>&>()));
  gives<RuleSet&>(a<RuleSet&>().affine(a<const std::vector<Arg>&>()));
  gives<RuleSet&>(a<RuleSet&>().increasing(a<Arg>()));
  gives<RuleSet&>(a<RuleSet&>().decreasing(a<Arg>()));
  gives<RuleSet&>(a<RuleSet&>().passes(a<Reduction>(), a<const std::vector<Arg>&>()));
  gives<RuleSet&>(a<RuleSet&>().moves(a<const std::vector<Arg>&>()));
  gives<RuleSet&>(a<RuleSet&>().moves(a<const std::vector<Arg>&>(), a<const Scalar&>()));
  gives<const std::vector<Rule>&>(a<const RuleSet&>().rules());
  gives<bool>(cast_commutes(a<DType>(), a<DType>(), a<Reduction>()));
}
#include "tensor/random.hpp"
void use_tensor_random() {
  gives<uint64_t>(mix(a<uint64_t>(), a<uint64_t>()));
  gives<uint64_t>(hash_text(a<std::string_view>()));
  gives<double>(unit_interval(a<uint64_t>()));
  (void)Random(a<uint64_t>());
  gives<uint64_t>(a<Random&>().bits());
  gives<int64_t>(a<Random&>().integer(a<int64_t>(), a<int64_t>()));
  gives<double>(a<Random&>().real(a<double>(), a<double>()));
  gives<bool>(a<Random&>().chance(a<double>()));
  gives<bool>(a<Random&>().chance());
  gives<std::vector<int64_t>>(a<Random&>().permutation(a<int64_t>()));
}
#include "propagator/sampler.hpp"
void use_propagator_sampler() {
  (void)Domain{.range = a<std::optional<Domain::Range>>(), .values = a<Tensor>()};
  (void)Domain{a<std::optional<Domain::Range>>(), a<Tensor>()};
  (void)Domain::Range{.low = a<double>(), .high = a<double>()};
  (void)Domain::Range{a<double>(), a<double>()};
  gives<Domain>(Domain::between(a<double>(), a<double>()));
  gives<Domain>(Domain::exactly(a<Tensor>()));
  (void)SampledTensor{.meta = a<Tensor>(), .domain = a<Domain>()};
  (void)SampledTensor{a<Tensor>(), a<Domain>()};
  (void)SampledArguments{.positional = a<std::vector<Value>>(), .keywords = a<std::vector<std::pair<std::string, Value>>>()};
  (void)SampledArguments{a<std::vector<Value>>(), a<std::vector<std::pair<std::string, Value>>>()};
  gives<Value>(a<Sampler&>().tensor(a<std::vector<int64_t>>(), a<DType>(), a<Domain>()));
  gives<Value>(a<Sampler&>().tensor(a<std::vector<int64_t>>(), a<DType>()));
  gives<Value>(a<Sampler&>().indices(a<std::vector<int64_t>>(), a<int64_t>()));
  gives<int64_t>(a<Sampler&>().size());
  gives<std::vector<int64_t>>(a<Sampler&>().shape(a<int>(), a<int>()));
  gives<std::vector<int64_t>>(a<Sampler&>().broadcastable(a<const std::vector<int64_t>&>()));
  gives<int64_t>(a<Sampler&>().dim(a<uint64_t>()));
  gives<std::vector<int64_t>>(a<Sampler&>().dims(a<uint64_t>()));
  gives<DType>(a<Sampler&>().floating());
  gives<DType>(a<Sampler&>().integral());
  gives<DType>(a<Sampler&>().numeric());
  gives<DType>(a<Sampler&>().any_dtype());
  gives<Scalar>(a<Sampler&>().number(a<DType>()));
  gives<Scalar>(a<Sampler&>().number());
  gives<const std::vector<SampledTensor>&>(a<const Sampler&>().tensors());
}
#include "propagator/schema.hpp"
void use_propagator_schema() {
  (void)Parameter{.name = a<std::string>(), .type = a<Parameter::Type>(), .optional = a<bool>(), .list = a<bool>(), .optional_items = a<bool>(), .fixed_length = a<int>(), .keyword_only = a<bool>(), .alias = a<std::string>(), .written = a<bool>(), .default_value = a<std::optional<Value>>()};
  (void)Parameter{a<std::string>(), a<Parameter::Type>(), a<bool>(), a<bool>(), a<bool>(), a<int>(), a<bool>(), a<std::string>(), a<bool>(), a<std::optional<Value>>()};
  static_assert(int(Parameter::Type::tensor) == 0 && int(Parameter::Type::scalar) == 1 && int(Parameter::Type::integer) == 2 && int(Parameter::Type::real) == 3 && int(Parameter::Type::boolean) == 4 && int(Parameter::Type::string) == 5 && int(Parameter::Type::dtype) == 6 && int(Parameter::Type::layout) == 7 && int(Parameter::Type::device) == 8 && int(Parameter::Type::memory_format) == 9 && int(Parameter::Type::generator) == 10);
  (void)Schema{.space = a<std::string>(), .name = a<std::string>(), .overload = a<std::string>(), .arguments = a<std::vector<Parameter>>(), .results = a<std::vector<Parameter>>(), .text = a<std::string>()};
  (void)Schema{a<std::string>(), a<std::string>(), a<std::string>(), a<std::vector<Parameter>>(), a<std::vector<Parameter>>(), a<std::string>()};
  gives<std::string>(a<const Schema&>().qualified_name());
  gives<int>(a<const Schema&>().find(a<std::string_view>()));
  gives<Schema>(parse_schema(a<std::string_view>()));
}
#include "tensor/layout.hpp"
void use_tensor_layout() {
  (void)IndexRange{.start = a<int64_t>(), .length = a<int64_t>()};
  (void)IndexRange{a<int64_t>(), a<int64_t>()};
  gives<bool>(a<const IndexRange&>().operator==(a<const IndexRange&>()));
  static_assert(std::is_same_v<IndexSet, std::vector<IndexRange>>);
  static_assert(std::is_same_v<Layout, std::vector<std::vector<IndexRange>>>);
  gives<IndexRange>(chunk(a<int64_t>(), a<int64_t>(), a<int64_t>()));
  gives<std::vector<IndexRange>>(cut(a<const std::vector<IndexRange>&>(), a<int64_t>(), a<int64_t>(), a<int64_t>()));
  gives<int64_t>(cut_size(a<int64_t>(), a<int64_t>(), a<int64_t>(), a<int64_t>()));
  gives<int64_t>(index_count(a<const std::vector<IndexRange>&>()));
  gives<std::vector<int64_t>>(list_indices(a<const std::vector<IndexRange>&>()));
  gives<std::vector<std::vector<IndexRange>>>(layout_of(a<const std::vector<int64_t>&>(), a<const Mesh&>(), a<const std::vector<Placement>&>(), a<int>()));
  gives<std::vector<int64_t>>(local_shape(a<const std::vector<int64_t>&>(), a<const Mesh&>(), a<const std::vector<Placement>&>(), a<int>()));
  gives<std::vector<int64_t>>(local_shape(a<const std::vector<std::vector<IndexRange>>&>()));
  (void)SizeBounds{.smallest = a<int64_t>(), .largest = a<int64_t>()};
  (void)SizeBounds{a<int64_t>(), a<int64_t>()};
  gives<SizeBounds>(local_size_bounds(a<int64_t>(), a<int>(), a<const Mesh&>(), a<const std::vector<Placement>&>()));
  gives<Tensor>(take_piece(a<const Tensor&>(), a<const std::vector<std::vector<IndexRange>>&>()));
  put_piece(a<const Tensor&>(), a<const std::vector<std::vector<IndexRange>>&>(), a<const Tensor&>());
}
#include "propagator/op.hpp"
void use_propagator_op() {
  (void)LocalCall{.call = a<Call>(), .global = a<const Call&>(), .mesh = a<const Mesh&>(), .inputs = a<const std::vector<std::vector<Placement>>&>(), .outputs = a<const std::vector<TensorSpec>&>(), .rank = a<int>()};
  (void)LocalCall{a<Call>(), a<const Call&>(), a<const Mesh&>(), a<const std::vector<std::vector<Placement>>&>(), a<const std::vector<TensorSpec>&>(), a<int>()};
  gives<std::vector<std::vector<IndexRange>>>(a<const LocalCall&>().layout(a<Arg>()));
  gives<std::vector<std::vector<IndexRange>>>(a<const LocalCall&>().output_layout(a<int>()));
  gives<std::vector<std::vector<IndexRange>>>(a<const LocalCall&>().output_layout());
  gives<std::vector<int64_t>>(a<const LocalCall&>().output_shape(a<int>()));
  gives<std::vector<int64_t>>(a<const LocalCall&>().output_shape());
  static_assert(std::is_same_v<Kernel, std::function<std::vector<Tensor> (const Call&)>>);
  static_assert(std::is_same_v<Decomposition, std::function<std::vector<Traced> (const TracedCall&)>>);
  static_assert(std::is_same_v<StrategyFunction, std::function<std::vector<Strategy> (const Query&)>>);
  static_assert(std::is_same_v<PropagationRule, std::function<Propagation (const Query&)>>);
  static_assert(std::is_same_v<WriteCondition, bool (*)(const Call&, std::string_view)>);
  (void)CacheKey{.from_position = a<int>(), .keywords = a<std::vector<std::string>>(), .flatten_lists = a<bool>()};
  (void)CacheKey{a<int>(), a<std::vector<std::string>>(), a<bool>()};
  static_assert(int(Origin::manual) == 0 && int(Origin::inplace) == 1 && int(Origin::out) == 2 && int(Origin::functional) == 3 && int(Origin::foreach) == 4 && int(Origin::decomposition) == 5);
  (void)Op{.schema = a<Schema>(), .name = a<std::string>(), .origin = a<Origin>(), .base = a<const Op*>(), .built_in = a<bool>(), .shapes = a<std::function<std::vector<Tensor> (const Call&)>>(), .kernel = a<std::function<std::vector<Tensor> (const Call&)>>(), .decomposition = a<std::function<std::vector<Traced> (const TracedCall&)>>(), .rules = a<std::function<void (RuleSet&)>>(), .strategies = a<std::function<std::vector<Strategy> (const Query&)>>(), .propagation = a<std::function<Propagation (const Query&)>>(), .given_rules = a<std::optional<std::vector<Rule>>>(), .admits = a<std::function<bool (const Query&, const Strategy&)>>(), .expansion = a<std::function<std::vector<Traced> (const TracedCall&)>>(), .localize = a<std::function<Call (const LocalCall&)>>(), .local_step = a<std::function<std::vector<Tensor> (const LocalCall&)>>(), .cache_key = a<std::optional<CacheKey>>(), .samples = a<std::function<SampledArguments (Sampler&)>>(), .also_writes = a<std::vector<std::string>>(), .writes_only_if = a<bool (*)(const Call&, std::string_view)>(), .other_mesh_arguments = a<std::vector<std::string>>(), .is_view = a<bool>(), .numbers_as_tensors = a<bool>(), .data_dependent_shape = a<bool>(), .allows_uneven = a<bool>(), .accumulates = a<bool>(), .random = a<bool>()};
  (void)Op{a<Schema>(), a<std::string>(), a<Origin>(), a<const Op*>(), a<bool>(), a<std::function<std::vector<Tensor> (const Call&)>>(), a<std::function<std::vector<Tensor> (const Call&)>>(), a<std::function<std::vector<Traced> (const TracedCall&)>>(), a<std::function<void (RuleSet&)>>(), a<std::function<std::vector<Strategy> (const Query&)>>(), a<std::function<Propagation (const Query&)>>(), a<std::optional<std::vector<Rule>>>(), a<std::function<bool (const Query&, const Strategy&)>>(), a<std::function<std::vector<Traced> (const TracedCall&)>>(), a<std::function<Call (const LocalCall&)>>(), a<std::function<std::vector<Tensor> (const LocalCall&)>>(), a<std::optional<CacheKey>>(), a<std::function<SampledArguments (Sampler&)>>(), a<std::vector<std::string>>(), a<bool (*)(const Call&, std::string_view)>(), a<std::vector<std::string>>(), a<bool>(), a<bool>(), a<bool>(), a<bool>(), a<bool>(), a<bool>()};
  gives<const Op&>(a<const Op&>().base_or_self());
  (void)OpBuilder(a<std::vector<Op*>>());
  gives<OpBuilder&>(a<OpBuilder&>().shapes(a<const std::function<std::vector<Tensor> (const Call&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().kernel(a<const std::function<std::vector<Tensor> (const Call&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().fill(a<const std::function<void (const Call&, const std::vector<Tensor>&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().shapes_and_kernel(a<const std::function<std::vector<Tensor> (const Call&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().view(a<const std::function<std::vector<Tensor> (const Call&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().decomposition(a<const std::function<std::vector<Traced> (const TracedCall&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().rules(a<const std::function<void (RuleSet&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().strategies(a<const std::function<std::vector<Strategy> (const Query&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().propagation(a<const std::function<Propagation (const Query&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().admits(a<const std::function<bool (const Query&, const Strategy&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().expansion(a<const std::function<std::vector<Traced> (const TracedCall&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().localize(a<const std::function<Call (const LocalCall&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().size_argument(a<const char*>()));
  gives<OpBuilder&>(a<OpBuilder&>().local_step(a<const std::function<std::vector<Tensor> (const LocalCall&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().cache_key(a<const CacheKey&>()));
  gives<OpBuilder&>(a<OpBuilder&>().samples(a<const std::function<SampledArguments (Sampler&)>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().also_writes(a<const std::vector<std::string>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().writes_only_if(a<bool (*)(const Call&, std::string_view)>()));
  gives<OpBuilder&>(a<OpBuilder&>().other_mesh_arguments(a<const std::vector<std::string>&>()));
  gives<OpBuilder&>(a<OpBuilder&>().numbers_as_tensors());
  gives<OpBuilder&>(a<OpBuilder&>().data_dependent_shape());
  gives<OpBuilder&>(a<OpBuilder&>().even_shards_only());
  gives<OpBuilder&>(a<OpBuilder&>().no_accumulation());
  gives<OpBuilder&>(a<OpBuilder&>().random());
}
#include "propagator/registry.hpp"
void use_propagator_registry() {
  (void)Binding{.op = a<const Op*>(), .arguments = a<std::vector<Value>>()};
  (void)Binding{a<const Op*>(), a<std::vector<Value>>()};
  static_assert(int(Replace::no) == 0 && int(Replace::yes) == 1);
  (void)Registry(a<const Registry*>());
  (void)Registry();
  gives<OpBuilder>(a<Registry&>().define(a<std::string_view>(), a<Replace>()));
  gives<OpBuilder>(a<Registry&>().define(a<std::string_view>()));
  gives<OpBuilder>(a<Registry&>().define_all(a<const std::vector<std::string>&>(), a<Replace>()));
  gives<OpBuilder>(a<Registry&>().define_all(a<const std::vector<std::string>&>()));
  gives<OpBuilder>(a<Registry&>().strategy_for(a<const std::vector<std::string>&>(), a<Replace>()));
  gives<OpBuilder>(a<Registry&>().strategy_for(a<const std::vector<std::string>&>()));
  a<Registry&>().give_rules(a<std::string_view>(), a<std::vector<Rule>>());
  a<Registry&>().declare(a<std::string_view>());
  a<Registry&>().derive_variants();
  a<Registry&>().mark_built_in();
  gives<const Op*>(a<const Registry&>().find(a<std::string_view>()));
  gives<bool>(a<const Registry&>().knows(a<std::string_view>()));
  gives<std::vector<const Op*>>(a<const Registry&>().overloads(a<std::string_view>()));
  gives<std::vector<const Op*>>(a<const Registry&>().ops());
  gives<bool>(a<const Registry&>().any_op(a<bool (*)(const Op&)>()));
  gives<Binding>(a<const Registry&>().bind(a<std::string_view>(), a<const std::vector<Value>&>(), a<const std::vector<std::pair<std::string, Value>>&>()));
  gives<Binding>(a<const Registry&>().bind(a<std::string_view>(), a<const std::vector<Value>&>()));
  gives<std::vector<Value>>(bind_arguments(a<const Op&>(), a<const std::vector<Value>&>(), a<const std::vector<std::pair<std::string, Value>>&>()));
  gives<std::vector<Value>>(bind_arguments(a<const Op&>(), a<const std::vector<Value>&>()));
  gives<std::vector<TensorRef>>(assign_slots(a<std::vector<Value>&>()));
  gives<std::string_view>(to_string(a<Origin>()));
}
#include "ops/builtin.hpp"
void use_ops_builtin() {
  gives<const Registry&>(builtin_ops());
}
#include "ops/decomposed/families.hpp"
void use_ops_decomposed_families() {
  ops::decomposed::register_activations(a<Registry&>());
  ops::decomposed::register_statistics(a<Registry&>());
  ops::decomposed::register_losses(a<Registry&>());
  ops::decomposed::register_products(a<Registry&>());
  ops::decomposed::register_einsum(a<Registry&>());
  ops::decomposed::register_attention(a<Registry&>());
  ops::decomposed::register_sum_of_products(a<Registry&>());
}
#include "propagator/tracer.hpp"
void use_propagator_tracer() {
  gives<const Registry&>(a<const Tracer&>().registry());
  gives<Value>(a<Tracer&>().invoke(a<Binding>()));
  gives<TensorRef>(a<Tracer&>().redistribute(a<TensorRef>(), a<const std::vector<Placement>&>()));
  gives<Tensor>(a<const Tracer&>().meta(a<TensorRef>()));
  a<Tracer&>().release(a<TensorRef>());
  gives<Value>(a<Tracer&>().call(a<std::string_view>(), a<const std::vector<Value>&>(), a<const std::vector<std::pair<std::string, Value>>&>()));
  gives<Value>(a<Tracer&>().call(a<std::string_view>(), a<const std::vector<Value>&>()));
  (void)Traced();
  (void)Traced(a<Tracer&>(), a<TensorRef>());
  gives<bool>(a<const Traced&>().defined());
  gives<TensorRef>(a<const Traced&>().ref());
  gives<const Tensor&>(a<const Traced&>().meta());
  gives<const std::vector<int64_t>&>(a<const Traced&>().shape());
  gives<DType>(a<const Traced&>().dtype());
  gives<int>(a<const Traced&>().ndim());
  gives<int64_t>(a<const Traced&>().size(a<int64_t>()));
  gives<int64_t>(a<const Traced&>().numel());
  gives<Traced>(a<const Traced&>().call(a<std::string_view>(), a<std::vector<Value>>(), a<const std::vector<std::pair<std::string, Value>>&>()));
  gives<Traced>(a<const Traced&>().call(a<std::string_view>()));
  gives<Traced>(a<const Traced&>().to(a<DType>()));
  gives<Scalar>(a<const Traced&>().item());
  gives<Traced>(operator+(a<const Traced&>(), a<const Value&>()));
  gives<Traced>(operator-(a<const Traced&>(), a<const Value&>()));
  gives<Traced>(operator*(a<const Traced&>(), a<const Value&>()));
  gives<Traced>(operator/(a<const Traced&>(), a<const Value&>()));
  gives<Traced>(operator-(a<const Traced&>()));
  (void)TracedCall(a<Call>(), a<Tracer&>(), a<std::vector<TensorRef>>());
  gives<Traced>(a<const TracedCall&>().input(a<Arg>()));
  gives<std::vector<Traced>>(a<const TracedCall&>().input_list(a<Arg>()));
  gives<Value>(a<const TracedCall&>().forward(a<Arg>()));
  gives<Traced>(a<const TracedCall&>().call(a<std::string_view>(), a<const std::vector<Value>&>(), a<const std::vector<std::pair<std::string, Value>>&>()));
  gives<Traced>(a<const TracedCall&>().call(a<std::string_view>(), a<const std::vector<Value>&>()));
  gives<std::vector<Traced>>(a<const TracedCall&>().call_many(a<std::string_view>(), a<const std::vector<Value>&>(), a<const std::vector<std::pair<std::string, Value>>&>()));
  gives<std::vector<Traced>>(a<const TracedCall&>().call_many(a<std::string_view>(), a<const std::vector<Value>&>()));
  gives<Tracer&>(a<const TracedCall&>().tracer());
  gives<Value>(list_of(a<const std::vector<Traced>&>()));
}
#include "ops/nn/support.hpp"
void use_ops_nn_support() {
  ops::nn::require_floating(a<const Call&>(), a<const char*>());
  ops::nn::require_dtype(a<const Call&>(), a<const char*>(), a<DType>());
  ops::nn::require_shape(a<const Call&>(), a<const char*>(), a<const std::vector<int64_t>&>());
  gives<std::vector<int64_t>>(ops::nn::per_dim(a<const Call&>(), a<const char*>(), a<uint64_t>(), a<int64_t>()));
  gives<std::array<bool, 3>>(ops::nn::output_mask(a<const Call&>()));
  gives<std::vector<Tensor>>(ops::nn::only_wanted(a<const Call&>(), a<std::vector<Tensor>>()));
  gives<int64_t>(ops::nn::size_between(a<const std::vector<int64_t>&>(), a<int>(), a<int>()));
  gives<std::vector<int64_t>>(ops::nn::dims_between(a<int>(), a<int>()));
  { using shardsim::ops::nn::wrapping_add; }
  gives<Tensor>(ops::nn::image_like(a<const std::vector<int64_t>&>(), a<DType>(), a<const std::vector<Tensor>&>()));
  (void)ops::nn::kReplicate;
  (void)ops::nn::kPendingSum;
  (void)ops::nn::kPendingLinear;
  gives<std::vector<Placement>>(ops::nn::only_shards(a<std::vector<Placement>>()));
  ops::nn::leave_pending(a<RuleSet&>(), a<const char*>());
  gives<bool>(ops::nn::cuts_whole_groups(a<const Mesh&>(), a<const std::vector<Placement>&>(), a<int>(), a<int64_t>()));
  gives<std::function<std::vector<Tensor> (const LocalCall&)>>(ops::nn::unchecked(a<std::function<std::vector<Tensor> (const Call&)>>()));
  gives<Traced>(ops::nn::widened(a<const Traced&>()));
  gives<Traced>(ops::nn::narrowed(a<const Traced&>(), a<DType>()));
  gives<Traced>(ops::nn::completed(a<const Traced&>()));
  gives<Traced>(ops::nn::sum_keeping(a<const Traced&>(), a<const std::vector<int64_t>&>()));
  gives<Value>(ops::nn::sample_optional(a<Sampler&>(), a<const std::vector<int64_t>&>(), a<DType>(), a<Domain>()));
  gives<Value>(ops::nn::sample_optional(a<Sampler&>(), a<const std::vector<int64_t>&>(), a<DType>()));
  gives<Value>(ops::nn::sample_output_mask(a<Sampler&>(), a<bool>(), a<bool>()));
  gives<Value>(ops::nn::sample_output_mask(a<Sampler&>()));
}
#include "ops/decomposed/support.hpp"
void use_ops_decomposed_support() {
  ops::decomposed::define(a<Registry&>(), a<const std::string&>(), a<Traced (*)(const TracedCall&)>(), a<std::vector<Value> (*)(Sampler&)>());
  gives<DType>(ops::decomposed::floating_result_type(a<const Call&>(), a<const std::vector<Arg>&>()));
  gives<Traced>(ops::decomposed::operand(a<const TracedCall&>(), a<Arg>(), a<DType>()));
  gives<Traced>(ops::decomposed::where(a<const Traced&>(), a<const Traced&>(), a<const Traced&>()));
  gives<Traced>(ops::decomposed::complement(a<const Traced&>()));
  gives<Traced>(ops::decomposed::matrix_product(a<const Traced&>(), a<const Traced&>()));
  gives<std::vector<Value>>(ops::decomposed::sample_alike(a<Sampler&>(), a<int>(), a<const Domain&>()));
  gives<std::vector<Value>>(ops::decomposed::sample_alike(a<Sampler&>(), a<int>()));
  gives<std::vector<Value>>(ops::decomposed::followed_by(a<std::vector<Value>>(), a<const std::vector<Value>&>()));
}
#include "ops/families.hpp"
void use_ops_families() {
  ops::register_math(a<Registry&>());
  ops::register_structure(a<Registry&>());
  ops::register_nn(a<Registry&>());
  ops::register_decomposed(a<Registry&>());
  ops::declare_relatives(a<Registry&>());
}
#include "tensor/loop.hpp"
void use_tensor_loop() {
  (void)kMaxOperands;
  (void)a<Run&>().data;
  (void)a<Run&>().step;
  (void)a<Run&>().length;
  for_each_run(a<std::span<const Tensor>>(), a<FunctionRef<void (const Run&)>>());
  convert_run(a<std::byte*>(), a<DType>(), a<int64_t>(), a<const std::byte*>(), a<DType>(), a<int64_t>(), a<int64_t>());
  { using shardsim::with_compute_type; }
}
#include "ops/math/formula.hpp"
void use_ops_math_formula() {
  (void)ops::math::kMaxInputs;
  static_assert(std::is_same_v<ops::math::BlockLoop, void (*)(void*, const void*const*, int64_t)>);
  (void)ops::math::Formula{.float32 = a<void (*)(void*, const void*const*, int64_t)>(), .float64 = a<void (*)(void*, const void*const*, int64_t)>(), .int64 = a<void (*)(void*, const void*const*, int64_t)>()};
  (void)ops::math::Formula{a<void (*)(void*, const void*const*, int64_t)>(), a<void (*)(void*, const void*const*, int64_t)>(), a<void (*)(void*, const void*const*, int64_t)>()};
  gives<ops::math::Formula>(ops::math::operator|(a<const ops::math::Formula&>(), a<const ops::math::Formula&>()));
  { using shardsim::ops::math::detail::arity; }
  { using shardsim::ops::math::detail::plain_loop; }
  { using shardsim::ops::math::detail::vector_loop; }
  { using shardsim::ops::math::detail::loop_over; }
  { using shardsim::ops::math::detail::loop; }
  { using shardsim::ops::math::in_double; }
  { using shardsim::ops::math::on_floats; }
  { using shardsim::ops::math::on_integers; }
  { using shardsim::ops::math::on_all; }
  { using shardsim::ops::math::wrapping; }
}
#include "ops/math/elementwise.hpp"
void use_ops_math_elementwise() {
  static_assert(int(ops::math::Types::any) == 0 && int(ops::math::Types::numbers) == 1 && int(ops::math::Types::floats) == 2 && int(ops::math::Types::bits) == 3 && int(ops::math::Types::to_float) == 4 && int(ops::math::Types::to_bool) == 5);
  (void)ops::math::Elementwise{.formula = a<ops::math::Formula>(), .types = a<ops::math::Types>(), .pending = a<void (*)(RuleSet&)>(), .promoted = a<int>(), .check = a<void (*)(const Call&, DType)>(), .choose = a<ops::math::Formula (*)(const Call&, DType)>(), .takes_numbers = a<bool>(), .precise_factor = a<bool>(), .contiguous = a<bool>(), .modes = a<std::vector<const char*>>()};
  (void)ops::math::Elementwise{a<ops::math::Formula>(), a<ops::math::Types>(), a<void (*)(RuleSet&)>(), a<int>(), a<void (*)(const Call&, DType)>(), a<ops::math::Formula (*)(const Call&, DType)>(), a<bool>(), a<bool>(), a<bool>(), a<std::vector<const char*>>()};
  gives<OpBuilder>(ops::math::define(a<Registry&>(), a<std::string_view>(), a<const ops::math::Elementwise&>()));
  gives<OpBuilder>(ops::math::define_kernel(a<Registry&>(), a<std::string_view>(), a<const ops::math::Elementwise&>()));
  ops::math::define_pair(a<Registry&>(), a<std::string_view>(), a<ops::math::Elementwise>(), a<std::string_view>());
  ops::math::define_pair(a<Registry&>(), a<std::string_view>(), a<ops::math::Elementwise>());
  gives<std::string>(ops::math::unary(a<std::string_view>()));
  gives<std::string>(ops::math::binary(a<std::string_view>()));
  ops::math::check_types(a<ops::math::Types>(), a<DType>());
  ops::math::check_fits(a<const Call&>(), a<Arg>(), a<DType>());
  gives<std::vector<int64_t>>(ops::math::strides_following(a<const std::vector<int64_t>&>(), a<const std::vector<Tensor>&>()));
  ops::math::rises(a<RuleSet&>());
  ops::math::rises_in_each(a<RuleSet&>());
  ops::math::rises_from_a_bound(a<RuleSet&>());
  ops::math::falls(a<RuleSet&>());
  ops::math::linear_in_first(a<RuleSet&>());
}
#include "ops/math/elementwise_kernel.hpp"
void use_ops_math_elementwise_kernel() {
  gives<Tensor>(ops::math::elementwise_meta(a<const ops::math::Elementwise&>(), a<const Call&>()));
  gives<Tensor>(ops::math::elementwise_result(a<const ops::math::Elementwise&>(), a<const Call&>()));
}
#include "ops/math/gemm.hpp"
void use_ops_math_gemm() {
  gives<Tensor>(ops::math::matrix_product(a<const Tensor&>(), a<const Tensor&>()));
}
#include "ops/math/groups.hpp"
void use_ops_math_groups() {
  ops::math::register_arithmetic(a<Registry&>());
  ops::math::register_functions(a<Registry&>());
  ops::math::register_comparisons(a<Registry&>());
  ops::math::register_activations(a<Registry&>());
  ops::math::register_sums(a<Registry&>());
  ops::math::register_statistics(a<Registry&>());
  ops::math::register_extremes(a<Registry&>());
  ops::math::register_sequences(a<Registry&>());
  ops::math::register_products(a<Registry&>());
}
#include "ops/math/reduction.hpp"
void use_ops_math_reduction() {
  static_assert(int(ops::math::ReducedDims::EmptyList::all) == 0 && int(ops::math::ReducedDims::EmptyList::nothing) == 1);
  (void)ops::math::ReducedDims(a<const Call&>(), a<ops::math::ReducedDims::EmptyList>());
  (void)ops::math::ReducedDims(a<const Call&>());
  gives<bool>(a<const ops::math::ReducedDims&>().contains(a<int>()));
  gives<std::vector<int64_t>>(a<const ops::math::ReducedDims&>().list());
  gives<int>(a<const ops::math::ReducedDims&>().result_dim(a<int>()));
  gives<const std::vector<int64_t>&>(a<const ops::math::ReducedDims&>().result_shape());
  gives<int64_t>(a<const ops::math::ReducedDims&>().length());
  gives<std::vector<Tensor>>(a<const ops::math::ReducedDims&>().meta(a<DType>()));
  a<const ops::math::ReducedDims&>().require_elements();
  gives<Tensor>(a<const ops::math::ReducedDims&>().rows(a<const Tensor&>()));
  a<const ops::math::ReducedDims&>().keep_shards(a<RuleSet&>());
  a<const ops::math::ReducedDims&>().reduce_shards(a<RuleSet&>(), a<const Placement&>(), a<RuleSet&(RuleSet::*)()>());
  a<const ops::math::ReducedDims&>().reduce_shards(a<RuleSet&>(), a<const Placement&>());
  { using shardsim::ops::math::reduce_rows_of; }
  { using shardsim::ops::math::reduce_rows; }
  { using shardsim::ops::math::reduce_float_rows; }
  gives<DType>(ops::math::accumulated_dtype(a<const Call&>()));
  static_assert(int(ops::math::DimForm::none) == 0 && int(ops::math::DimForm::one) == 1 && int(ops::math::DimForm::list) == 2);
  gives<SampledArguments>(ops::math::sample_reduction(a<Sampler&>(), a<ops::math::DimForm>(), a<DType>()));
  (void)ops::math::Overload{.schema = a<const char*>(), .form = a<ops::math::DimForm>()};
  (void)ops::math::Overload{a<const char*>(), a<ops::math::DimForm>()};
  (void)ops::math::Reducer{.shapes = a<std::function<std::vector<Tensor> (const Call&)>>(), .kernel = a<std::function<std::vector<Tensor> (const Call&)>>(), .rules = a<std::function<void (RuleSet&)>>(), .dtypes = a<DType (Sampler::*)()>(), .keywords = a<void (*)(Sampler&, std::vector<std::pair<std::string, Value>>&)>(), .local_step = a<std::function<std::vector<Tensor> (const LocalCall&)>>(), .expansion = a<std::function<std::vector<Traced> (const TracedCall&)>>(), .accumulates = a<bool>()};
  (void)ops::math::Reducer{a<std::function<std::vector<Tensor> (const Call&)>>(), a<std::function<std::vector<Tensor> (const Call&)>>(), a<std::function<void (RuleSet&)>>(), a<DType (Sampler::*)()>(), a<void (*)(Sampler&, std::vector<std::pair<std::string, Value>>&)>(), a<std::function<std::vector<Tensor> (const LocalCall&)>>(), a<std::function<std::vector<Traced> (const TracedCall&)>>(), a<bool>()};
  ops::math::define_reduction(a<Registry&>(), a<const std::vector<ops::math::Overload>&>(), a<const ops::math::Reducer&>());
  ops::math::sample_dtype_keyword(a<Sampler&>(), a<std::vector<std::pair<std::string, Value>>&>());
}
#include "ops/math/rows.hpp"
void use_ops_math_rows() {
  gives<double>(ops::math::row_sum(a<const float*>(), a<int64_t>()));
  gives<double>(ops::math::row_sum(a<const double*>(), a<int64_t>()));
  gives<int64_t>(ops::math::row_sum(a<const int64_t*>(), a<int64_t>()));
  gives<double>(ops::math::row_squares(a<const float*>(), a<int64_t>(), a<double>()));
  gives<double>(ops::math::row_squares(a<const float*>(), a<int64_t>()));
  gives<double>(ops::math::row_squares(a<const double*>(), a<int64_t>(), a<double>()));
  gives<double>(ops::math::row_squares(a<const double*>(), a<int64_t>()));
  gives<float>(ops::math::row_max(a<const float*>(), a<int64_t>()));
  gives<double>(ops::math::row_max(a<const double*>(), a<int64_t>()));
  gives<int64_t>(ops::math::row_max(a<const int64_t*>(), a<int64_t>()));
  gives<float>(ops::math::row_min(a<const float*>(), a<int64_t>()));
  gives<double>(ops::math::row_min(a<const double*>(), a<int64_t>()));
  gives<int64_t>(ops::math::row_min(a<const int64_t*>(), a<int64_t>()));
  ops::math::row_exp(a<float*>(), a<const float*>(), a<int64_t>(), a<float>());
  ops::math::row_exp(a<double*>(), a<const double*>(), a<int64_t>(), a<double>());
  ops::math::add_row(a<double*>(), a<const float*>(), a<int64_t>());
  ops::math::add_row(a<double*>(), a<const double*>(), a<int64_t>());
  ops::math::add_row(a<int64_t*>(), a<const int64_t*>(), a<int64_t>());
}
#include "ops/math/vector_math.hpp"
void use_ops_math_vector_math() {
  (void)ops::math::ExponentSplit{.power = a<unsigned int>(), .excess = a<float>()};
  (void)ops::math::ExponentSplit{a<unsigned int>(), a<float>()};
  gives<ops::math::ExponentSplit>(ops::math::split_exponent(a<float>()));
  gives<float>(ops::math::power_of_two(a<unsigned int>()));
  gives<float>(ops::math::exp_of(a<float>()));
  gives<double>(ops::math::exp_of(a<double>()));
  gives<float>(ops::math::tanh_of(a<float>()));
  gives<double>(ops::math::tanh_of(a<double>()));
  { using shardsim::ops::math::sigmoid_of; }
  gives<float>(ops::math::normal_cdf(a<float>()));
  gives<double>(ops::math::normal_cdf(a<double>()));
  { using shardsim::ops::math::larger; }
  { using shardsim::ops::math::smaller; }
}
#include "ops/nn/convolution_kernel.hpp"
void use_ops_nn_convolution_kernel() {
  (void)ops::nn::Convolution{.source = a<std::vector<int64_t>>(), .target = a<std::vector<int64_t>>(), .weight = a<std::vector<int64_t>>(), .stride = a<std::vector<int64_t>>(), .padding = a<std::vector<int64_t>>(), .dilation = a<std::vector<int64_t>>()};
  (void)ops::nn::Convolution{a<std::vector<int64_t>>(), a<std::vector<int64_t>>(), a<std::vector<int64_t>>(), a<std::vector<int64_t>>(), a<std::vector<int64_t>>(), a<std::vector<int64_t>>()};
  gives<Tensor>(a<const ops::nn::Convolution&>().to_target(a<const Tensor&>(), a<const Tensor&>()));
  gives<Tensor>(a<const ops::nn::Convolution&>().to_source(a<const Tensor&>(), a<const Tensor&>()));
  gives<Tensor>(a<const ops::nn::Convolution&>().to_weight(a<const Tensor&>(), a<const Tensor&>()));
  ops::nn::accumulate(a<const Tensor&>(), a<const Tensor&>());
}
#include "ops/nn/families.hpp"
void use_ops_nn_families() {
  ops::nn::register_softmax(a<Registry&>());
  ops::nn::register_nll_loss(a<Registry&>());
  ops::nn::register_layer_norm(a<Registry&>());
  ops::nn::register_batch_norm(a<Registry&>());
  ops::nn::register_group_norm(a<Registry&>());
  ops::nn::register_convolution(a<Registry&>());
  ops::nn::register_pooling(a<Registry&>());
  ops::nn::register_optimizer(a<Registry&>());
  ops::nn::register_random(a<Registry&>());
  ops::nn::register_inner_ops(a<Registry&>());
}
#include "ops/nn/layer_norm.hpp"
void use_ops_nn_layer_norm() {
  gives<int>(ops::nn::first_normalized_dim(a<const Call&>()));
}
#include "ops/nn/loss_reduction.hpp"
void use_ops_nn_loss_reduction() {
  static_assert(int(ops::nn::LossReduction::kNoReduction) == 0 && int(ops::nn::LossReduction::kMean) == 1 && int(ops::nn::LossReduction::kSum) == 2);
  gives<ops::nn::LossReduction>(ops::nn::loss_reduction(a<const Call&>()));
}
#include "ops/nn/normalization.hpp"
void use_ops_nn_normalization() {
  (void)ops::nn::Population{.start = a<int64_t>(), .length = a<int64_t>(), .runs = a<int64_t>(), .stride = a<int64_t>()};
  (void)ops::nn::Population{a<int64_t>(), a<int64_t>(), a<int64_t>(), a<int64_t>()};
  gives<double>(a<const ops::nn::Population&>().count());
  (void)ops::nn::Moments{.mean = a<double>(), .variance = a<double>()};
  (void)ops::nn::Moments{a<double>(), a<double>()};
  gives<ops::nn::Moments>(ops::nn::moments_of(a<const std::vector<double>&>(), a<const ops::nn::Population&>()));
  gives<DType>(ops::nn::parameter_dtype(a<const Call&>(), a<std::initializer_list<const char*>>()));
  gives<std::vector<double>>(ops::nn::values_or(a<const Call&>(), a<const char*>(), a<int64_t>(), a<double>()));
  gives<Traced>(ops::nn::precise(a<const Traced&>()));
  gives<Traced>(ops::nn::completed_mean(a<const Traced&>(), a<const std::vector<int64_t>&>()));
  gives<Traced>(ops::nn::scale_and_shift(a<Traced>(), a<const Traced&>(), a<const Traced&>()));
}
#include "ops/nn/softmax_rows.hpp"
void use_ops_nn_softmax_rows() {
  static_assert(int(ops::nn::Softmax::plain) == 0 && int(ops::nn::Softmax::log) == 1 && int(ops::nn::Softmax::safe) == 2);
  gives<Tensor>(ops::nn::softmax(a<const Tensor&>(), a<int64_t>(), a<ops::nn::Softmax>()));
  gives<Tensor>(ops::nn::softmax_backward(a<const Tensor&>(), a<const Tensor&>(), a<int64_t>(), a<ops::nn::Softmax>()));
}
#include "ops/structure/share.hpp"
void use_ops_structure_share() {
  (void)ops::structure::Share(a<const Call&>());
  (void)ops::structure::Share(a<const LocalCall&>());
  gives<std::vector<std::vector<IndexRange>>>(a<const ops::structure::Share&>().held(a<Arg>()));
  (void)a<ops::structure::Share&>().call;
  (void)a<ops::structure::Share&>().global;
  gives<std::vector<IndexRange>>(ops::structure::leading_indices(a<int64_t>()));
  gives<OpBuilder>(ops::structure::define_by_share(a<Registry&>(), a<std::string_view>(), a<const std::function<std::vector<Tensor> (const Call&)>&>(), a<Tensor (*)(const ops::structure::Share&)>()));
}
#include "ops/structure/addressing.hpp"
void use_ops_structure_addressing() {
  (void)ops::structure::kAbsent;
  (void)ops::structure::IndexedDim(a<int>(), a<int64_t>());
  (void)ops::structure::IndexedDim(a<const ops::structure::Share&>(), a<Arg>(), a<int>());
  (void)a<ops::structure::IndexedDim&>().dim;
  (void)a<ops::structure::IndexedDim&>().size;
  (void)a<ops::structure::IndexedDim&>().held;
  static_assert(int(ops::structure::NegativeIndices::refused) == 0 && int(ops::structure::NegativeIndices::from_end) == 1);
  gives<Tensor>(ops::structure::offsets_of(a<const Tensor&>(), a<const ops::structure::IndexedDim&>(), a<int64_t>(), a<ops::structure::NegativeIndices>()));
  gives<Tensor>(ops::structure::offsets_of(a<const Tensor&>(), a<const ops::structure::IndexedDim&>(), a<int64_t>()));
  gives<Tensor>(ops::structure::add_offsets(a<const Tensor&>(), a<const Tensor&>()));
  (void)ops::structure::Addresses{.shape = a<std::vector<int64_t>>(), .strides = a<std::vector<int64_t>>(), .offsets = a<Tensor>()};
  (void)ops::structure::Addresses{a<std::vector<int64_t>>(), a<std::vector<int64_t>>(), a<Tensor>()};
  gives<ops::structure::Addresses>(ops::structure::slices_at(a<const Tensor&>(), a<const ops::structure::IndexedDim&>(), a<const Tensor&>(), a<ops::structure::NegativeIndices>()));
  gives<ops::structure::Addresses>(ops::structure::slices_at(a<const Tensor&>(), a<const ops::structure::IndexedDim&>(), a<const Tensor&>()));
  gives<Tensor>(ops::structure::read_at(a<const Tensor&>(), a<const ops::structure::Addresses&>()));
  ops::structure::write_at(a<const Tensor&>(), a<const ops::structure::Addresses&>(), a<const Tensor&>());
  ops::structure::combine_at(a<const Tensor&>(), a<const ops::structure::Addresses&>(), a<const Tensor&>(), a<Reduction>());
  gives<Tensor>(ops::structure::updated_at(a<const Tensor&>(), a<const ops::structure::Addresses&>(), a<const Tensor&>(), a<std::optional<Reduction>>()));
  gives<Tensor>(ops::structure::updated_at(a<const Tensor&>(), a<const ops::structure::Addresses&>(), a<const Tensor&>()));
  gives<Tensor>(ops::structure::scaled(a<const Tensor&>(), a<const Tensor&>()));
  gives<Tensor>(ops::structure::copy_layout(a<const Tensor&>()));
  gives<Tensor>(ops::structure::nonzero_coordinates(a<const Tensor&>()));
  ops::structure::check_index_dtype(a<const Tensor&>());
}
#include "ops/structure/memory_format.hpp"
void use_ops_structure_memory_format() {
  gives<Constant>(ops::structure::requested_format(a<const Call&>()));
  gives<Tensor>(ops::structure::meta_in_format(a<const std::vector<int64_t>&>(), a<DType>(), a<Constant>()));
  gives<Tensor>(ops::structure::meta_like(a<const Tensor&>(), a<DType>(), a<Constant>()));
  gives<Tensor>(ops::structure::meta_like(a<const Tensor&>(), a<DType>()));
  gives<bool>(ops::structure::lies_in_format(a<const Tensor&>(), a<Constant>()));
  gives<Constant>(ops::structure::nearest_format(a<const Tensor&>()));
}
#include "ops/structure/regroup.hpp"
void use_ops_structure_regroup() {
  gives<std::optional<std::vector<Placement>>>(ops::structure::regroup(a<const std::vector<int64_t>&>(), a<const std::vector<int64_t>&>(), a<const Mesh&>(), a<const std::vector<Placement>&>()));
  gives<std::vector<Strategy>>(ops::structure::regrouping_strategies(a<const Query&>(), a<const std::vector<int64_t>&>()));
}
#include "ops/structure/structure.hpp"
void use_ops_structure_structure() {
  ops::structure::register_views(a<Registry&>());
  ops::structure::register_reshapes(a<Registry&>());
  ops::structure::register_slices(a<Registry&>());
  ops::structure::register_copies(a<Registry&>());
  ops::structure::register_factories(a<Registry&>());
  ops::structure::register_rearrangements(a<Registry&>());
  ops::structure::register_embedding(a<Registry&>());
  ops::structure::register_indexing(a<Registry&>());
  ops::structure::register_gather_scatter(a<Registry&>());
  ops::structure::register_inspections(a<Registry&>());
}
#include "ops/structure/support.hpp"
void use_ops_structure_support() {
  (void)ops::structure::kReplicated;
  (void)ops::structure::kPendingSum;
  ops::structure::shards_follow(a<RuleSet&>(), a<Arg>(), a<const std::vector<int64_t>&>());
  ops::structure::shards_stay(a<RuleSet&>(), a<Arg>(), a<const std::vector<int64_t>&>());
  ops::structure::shards_stay(a<RuleSet&>(), a<Arg>());
  ops::structure::follow_self(a<RuleSet&>());
  gives<Placement>(ops::structure::broadcast_shard(a<const std::vector<int64_t>&>(), a<const std::vector<int64_t>&>(), a<int>()));
  gives<std::vector<Placement>>(ops::structure::pending_placements(a<const RuleSet&>(), a<Arg>()));
  gives<std::vector<Placement>>(ops::structure::all_placements(a<const RuleSet&>(), a<Arg>()));
  gives<std::vector<int64_t>>(ops::structure::distinct_dims(a<const std::vector<int64_t>&>(), a<int>()));
  ops::structure::check_broadcasts_to(a<const char*>(), a<const std::vector<int64_t>&>(), a<const std::vector<int64_t>&>());
  ops::structure::check_same_dtype(a<const char*>(), a<const Tensor&>(), a<const Tensor&>());
  ops::structure::check_fill_value(a<const Call&>(), a<Arg>(), a<const Tensor&>());
  gives<int64_t>(ops::structure::add_sizes(a<int64_t>(), a<int64_t>()));
  gives<int64_t>(ops::structure::multiply_sizes(a<int64_t>(), a<int64_t>()));
  gives<std::vector<int64_t>>(ops::structure::with_size(a<std::vector<int64_t>>(), a<int>(), a<int64_t>()));
  gives<Tensor>(ops::structure::at_least_1d(a<const Tensor&>()));
  gives<Tensor>(ops::structure::copy_as(a<const Tensor&>(), a<DType>()));
  gives<SampledArguments>(ops::structure::sample_one_tensor(a<Sampler&>()));
}
#include "propagator/arguments.hpp"
void use_propagator_arguments() {
  gives<std::optional<int>>(fit_distance(a<const Parameter&>(), a<const Value&>(), a<bool>()));
  gives<std::optional<int>>(fit_distance(a<const Parameter&>(), a<const Value&>()));
  gives<Value>(converted(a<const Parameter&>(), a<const Value&>()));
  gives<Binding>(bind_closest(a<const std::vector<const Op*>&>(), a<const std::vector<Value>&>(), a<const std::vector<std::pair<std::string, Value>>&>()));
  gives<Value>(map_tensors(a<const Value&>(), a<FunctionRef<Value (TensorRef)>>()));
}
#include "propagator/axis_rules.hpp"
void use_propagator_axis_rules() {
  static_assert(int(StrategySource::given_rules) == 0 && int(StrategySource::rules) == 1 && int(StrategySource::strategy_function) == 2 && int(StrategySource::propagation_rule) == 3 && int(StrategySource::decomposition) == 4 && int(StrategySource::none) == 5);
  gives<StrategySource>(strategy_source(a<const Op&>()));
  gives<std::string_view>(to_string(a<StrategySource>()));
  gives<bool>(is_all_replicated(a<const Rule&>()));
  gives<std::vector<Rule>>(given_rules_for(a<const Query&>(), a<const std::vector<Tensor>&>()));
  gives<std::vector<Rule>>(applicable_rules(a<const Query&>(), a<const std::vector<Tensor>&>(), a<std::vector<Rule>>()));
}
#include "propagator/checked_kernel.hpp"
void use_propagator_checked_kernel() {
  (void)CheckedKernel{.run = a<std::function<std::vector<Tensor> (const Call&)>>()};
  (void)CheckedKernel{a<std::function<std::vector<Tensor> (const Call&)>>()};
  gives<std::vector<Tensor>>(a<const CheckedKernel&>().operator()(a<const Call&>()));
}
#include "propagator/propagator.hpp"
void use_propagator_propagator() {
  (void)Decision{.route = a<Decision::Route>(), .inputs = a<std::vector<std::vector<Placement>>>(), .outputs = a<std::vector<TensorSpec>>(), .cost = a<Cost>(), .rules = a<std::vector<Rule>>(), .plain_kernel = a<bool>(), .gives_up_placements = a<bool>()};
  (void)Decision{a<Decision::Route>(), a<std::vector<std::vector<Placement>>>(), a<std::vector<TensorSpec>>(), a<Cost>(), a<std::vector<Rule>>(), a<bool>(), a<bool>()};
  static_assert(int(Decision::Route::local) == 0 && int(Decision::Route::decomposition) == 1 && int(Decision::Route::expansion) == 2);
  (void)PropagatorOptions{.planner = a<Planner>(), .strict = a<bool>(), .cache_capacity = a<uint64_t>()};
  (void)PropagatorOptions{a<Planner>(), a<bool>(), a<uint64_t>()};
  (void)Propagator(a<const Registry&>(), a<PropagatorOptions>());
  (void)Propagator(a<const Registry&>());
  gives<const Registry&>(a<const Propagator&>().registry());
  gives<const PropagatorOptions&>(a<const Propagator&>().options());
  gives<std::shared_ptr<const Decision>>(a<Propagator&>().propagate(a<const Query&>()));
  gives<Decision>(a<Propagator&>().propagate_uncached(a<const Query&>()));
  gives<std::vector<Decision>>(a<Propagator&>().candidates(a<const Query&>(), a<uint64_t>()));
  gives<std::vector<Rule>>(a<Propagator&>().one_axis_rules(a<const Query&>()));
  gives<std::optional<Strategy>>(combine_rules(a<const Query&>(), a<const std::vector<Tensor>&>(), a<const std::vector<Rule>&>()));
  gives<bool>(in_cache_key(a<const Op&>(), a<int>()));
  gives<int>(asking_rank());
  set_asking_rank(a<int>());
}
#include "propagator/decision_cache.hpp"
void use_propagator_decision_cache() {
  (void)DecisionCache(a<uint64_t>());
  gives<std::shared_ptr<const Decision>>(a<DecisionCache&>().find(a<const Query&>()));
  a<DecisionCache&>().insert(a<const Query&>(), a<std::shared_ptr<const Decision>>());
}
#include "propagator/derived_rules.hpp"
void use_propagator_derived_rules() {
  gives<std::vector<Rule>>(derive_rules(a<Propagator&>(), a<const Query&>()));
}
#include "propagator/equation.hpp"
void use_propagator_equation() {
  (void)Equation(a<std::string_view>());
  a<const Equation&>().check(a<const std::vector<std::string_view>&>(), a<const std::vector<Tensor>&>());
  gives<int64_t>(a<const Equation&>().size_of(a<char>(), a<const std::vector<Tensor>&>()));
  (void)a<Equation&>().text;
  (void)a<Equation&>().inputs;
  (void)a<Equation&>().outputs;
}
#include "propagator/evaluate.hpp"
void use_propagator_evaluate() {
  gives<std::vector<Tensor>>(infer_outputs(a<const Registry&>(), a<const Call&>()));
  gives<std::vector<Tensor>>(evaluate(a<const Registry&>(), a<const Call&>()));
  gives<std::vector<Tensor>>(evaluate_local(a<const Registry&>(), a<const LocalCall&>(), a<bool>()));
  gives<std::vector<Tensor>>(run_kernel(a<const Call&>()));
}
#include "propagator/lowering.hpp"
void use_propagator_lowering() {
  (void)BaseCall{.call = a<Call>(), .slots = a<std::vector<int>>(), .writes = a<std::vector<BaseCall::Write>>(), .returned = a<int>(), .rebinds = a<bool>()};
  (void)BaseCall{a<Call>(), a<std::vector<int>>(), a<std::vector<BaseCall::Write>>(), a<int>(), a<bool>()};
  (void)BaseCall::Write{.output = a<int>(), .slot = a<int>(), .is_out = a<bool>()};
  (void)BaseCall::Write{a<int>(), a<int>(), a<bool>()};
  gives<std::vector<BaseCall>>(lower(a<const Call&>()));
  check_write(a<const BaseCall&>(), a<const BaseCall::Write&>(), a<const Tensor&>(), a<const Tensor&>());
  gives<bool>(returns_number(a<const Op&>()));
  gives<Value>(package_results(a<const Op&>(), a<std::vector<Value>>()));
}
#include "propagator/placement_tracer.hpp"
void use_propagator_placement_tracer() {
  (void)Trace{.outputs = a<std::vector<TensorSpec>>(), .cost = a<Cost>(), .gives_up_placements = a<bool>(), .even = a<bool>(), .nonempty = a<bool>()};
  (void)Trace{a<std::vector<TensorSpec>>(), a<Cost>(), a<bool>(), a<bool>(), a<bool>()};
  gives<Trace>(trace_placements(a<Propagator&>(), a<const std::function<std::vector<Traced> (const TracedCall&)>&>(), a<const Call&>(), a<const Mesh&>(), a<const std::vector<std::vector<Placement>>&>()));
  gives<std::vector<std::optional<Trace>>>(traces_that_keep_placements(a<Propagator&>(), a<const Call&>(), a<const Mesh&>(), a<const std::vector<std::vector<std::vector<Placement>>>&>()));
}
#include "propagator/plain_tracer.hpp"
void use_propagator_plain_tracer() {
  gives<bool>(aliases_input(a<const Call&>(), a<const Tensor&>()));
  static_assert(int(PlainTracer::Mode::metadata) == 0 && int(PlainTracer::Mode::values) == 1);
  (void)PlainTracer(a<const Registry&>(), a<PlainTracer::Mode>(), a<uint64_t>());
  (void)PlainTracer(a<const Registry&>(), a<PlainTracer::Mode>());
  gives<TensorRef>(a<PlainTracer&>().add(a<Tensor>()));
  gives<Tensor>(a<PlainTracer&>().value(a<TensorRef>()));
  gives<TensorRef>(a<PlainTracer&>().add_view(a<TensorRef>(), a<const Call&>(), a<uint64_t>(), a<Tensor>()));
  gives<TensorRef>(a<PlainTracer&>().duplicate(a<TensorRef>()));
  a<PlainTracer&>().write(a<TensorRef>(), a<const Tensor&>());
  gives<Tensor>(a<PlainTracer&>().base_value(a<TensorRef>()));
  a<PlainTracer&>().replace_base_value(a<TensorRef>(), a<Tensor>());
  a<PlainTracer&>().set_random_key(a<uint64_t>());
  gives<std::vector<Tensor>>(a<PlainTracer&>().decompose(a<const Call&>()));
  gives<const Registry&>(a<const PlainTracer&>().registry());
  gives<Value>(a<PlainTracer&>().invoke(a<Binding>()));
  gives<TensorRef>(a<PlainTracer&>().redistribute(a<TensorRef>(), a<const std::vector<Placement>&>()));
  gives<Tensor>(a<const PlainTracer&>().meta(a<TensorRef>()));
  a<PlainTracer&>().release(a<TensorRef>());
}
#include "propagator/selection.hpp"
void use_propagator_selection() {
  (void)kMaxScoredTraffic;
  (void)Score{.moves_inputs = a<bool>(), .moves_written = a<bool>(), .seconds = a<double>(), .traffic = a<int64_t>(), .collectives = a<int64_t>(), .given_up = a<int64_t>(), .changed = a<int64_t>(), .made_pending = a<int64_t>()};
  (void)Score{a<bool>(), a<bool>(), a<double>(), a<int64_t>(), a<int64_t>(), a<int64_t>(), a<int64_t>(), a<int64_t>()};
  gives<Score&>(a<Score&>().operator+=(a<const Score&>()));
  gives<Score&>(a<Score&>().operator+=(a<const Cost&>()));
  gives<Cost>(a<const Score&>().cost());
  gives<std::partial_ordering>(a<const Score&>().operator<=>(a<const Score&>()));
  (void)Choice{.strategy = a<Strategy>(), .rules = a<std::vector<Rule>>(), .score = a<Score>()};
  (void)Choice{a<Strategy>(), a<std::vector<Rule>>(), a<Score>()};
  gives<bool>(lies_alike(a<const Placement&>(), a<const Placement&>()));
  gives<bool>(lies_alike(a<const std::vector<Placement>&>(), a<const std::vector<Placement>&>()));
  gives<bool>(may_become(a<const Placement&>(), a<const Placement&>()));
  gives<std::vector<Tensor>>(placed_outputs(a<const std::vector<Tensor>&>()));
  (void)Selection::Conversion{.output = a<uint64_t>(), .target = a<std::vector<Placement>>(), .written = a<bool>(), .slot = a<int>()};
  (void)Selection::Conversion{a<uint64_t>(), a<std::vector<Placement>>(), a<bool>(), a<int>()};
  (void)Selection(a<const Query&>(), a<const std::vector<Tensor>&>(), a<const PropagatorOptions&>());
  gives<const Query&>(a<const Selection&>().query());
  gives<const std::vector<Tensor>&>(a<const Selection&>().inputs());
  gives<const std::vector<Tensor>&>(a<const Selection&>().outputs());
  gives<const std::vector<Selection::Conversion>&>(a<const Selection&>().conversions());
  gives<Rule>(a<const Selection&>().all_replicated());
  gives<Score>(a<const Selection&>().score_on_axis(a<const Rule&>(), a<int>()));
  gives<Cost>(a<const Selection&>().cost_between(a<const Tensor&>(), a<const std::vector<Placement>&>(), a<const std::vector<Placement>&>()));
  gives<std::optional<Strategy>>(a<const Selection&>().combine(a<const std::vector<Rule>&>()));
  gives<Choice>(a<const Selection&>().assess(a<Strategy>()));
}
#include "propagator/search.hpp"
void use_propagator_search() {
  gives<std::vector<Choice>>(search_strategies(a<const Selection&>(), a<std::vector<Rule>>(), a<uint64_t>()));
}
#include "propagator/variants.hpp"
void use_propagator_variants() {
  (void)Kinship{.origin = a<Origin>(), .base_name = a<std::string>()};
  (void)Kinship{a<Origin>(), a<std::string>()};
  gives<std::vector<Kinship>>(possible_kinships(a<const Schema&>()));
  gives<bool>(is_variant_of(a<const Schema&>(), a<Origin>(), a<const Op&>()));
  gives<bool>(is_out_argument(a<const Parameter&>()));
  gives<bool>(writes_argument(a<const Op&>(), a<uint64_t>()));
  gives<int>(base_position(a<const Op&>(), a<uint64_t>()));
  gives<bool>(is_spread(a<const Op&>(), a<uint64_t>()));
}
#include "propagator/whole_mesh.hpp"
void use_propagator_whole_mesh() {
  gives<std::vector<Choice>>(ask_strategy_function(a<const Selection&>()));
  gives<Choice>(ask_propagation_rule(a<const Selection&>()));
}
#include "sim/runtime/failure.hpp"
void use_sim_runtime_failure() {
  static_assert(int(FailureKind::wrong_result) == 0 && int(FailureKind::replica_mismatch) == 1 && int(FailureKind::divergence) == 2 && int(FailureKind::hang) == 3 && int(FailureKind::crash) == 4 && int(FailureKind::refused) == 5 && int(FailureKind::expectation) == 6);
  gives<std::string_view>(to_string(a<FailureKind>()));
  (void)WrongElements{.spec = a<TensorSpec>(), .count = a<int64_t>(), .positions = a<std::vector<int64_t>>()};
  (void)WrongElements{a<TensorSpec>(), a<int64_t>(), a<std::vector<int64_t>>()};
  (void)Failure{.kind = a<FailureKind>(), .line = a<int>(), .ranks = a<std::vector<int>>(), .message = a<std::string>(), .details = a<std::vector<std::pair<std::string, std::string>>>(), .wrong = a<std::optional<WrongElements>>(), .refused_unsharded = a<bool>()};
  (void)Failure{a<FailureKind>(), a<int>(), a<std::vector<int>>(), a<std::string>(), a<std::vector<std::pair<std::string, std::string>>>(), a<std::optional<WrongElements>>(), a<bool>()};
  (void)RunFailed(a<Failure>());
  gives<const Failure&>(a<const RunFailed&>().failure());
  gives<std::string>(describe_ranks(a<const std::vector<int>&>()));
}
#include "sim/checker/check.hpp"
void use_sim_checker_check() {
  (void)Example{.call = a<Call>(), .domains = a<std::vector<Domain>>(), .names = a<std::vector<std::string>>()};
  (void)Example{a<Call>(), a<std::vector<Domain>>(), a<std::vector<std::string>>()};
  (void)CheckOptions{.seed = a<uint64_t>(), .meshes = a<std::vector<Mesh>>(), .trials = a<int>(), .shrink = a<bool>(), .shrink_shapes = a<bool>(), .local_steps = a<bool>()};
  (void)CheckOptions{a<uint64_t>(), a<std::vector<Mesh>>(), a<int>(), a<bool>(), a<bool>(), a<bool>()};
  (void)HeldTensor{.name = a<std::string>(), .placements = a<std::vector<Placement>>(), .pieces = a<std::vector<Tensor>>(), .value = a<Tensor>()};
  (void)HeldTensor{a<std::string>(), a<std::vector<Placement>>(), a<std::vector<Tensor>>(), a<Tensor>()};
  (void)Counterexample{.call = a<Call>(), .mesh = a<Mesh>(), .inputs = a<std::vector<HeldTensor>>(), .kind = a<FailureKind>(), .message = a<std::string>(), .output = a<int>(), .got = a<HeldTensor>(), .want = a<Tensor>(), .condition = a<std::string>()};
  (void)Counterexample{a<Call>(), a<Mesh>(), a<std::vector<HeldTensor>>(), a<FailureKind>(), a<std::string>(), a<int>(), a<HeldTensor>(), a<Tensor>(), a<std::string>()};
  static_assert(int(Verdict::holds) == 0 && int(Verdict::refuted) == 1 && int(Verdict::untested) == 2);
  (void)RuleReport{.rule = a<std::string>(), .verdict = a<Verdict>(), .counterexample = a<std::optional<Counterexample>>(), .trials = a<int64_t>(), .cases = a<int64_t>(), .meshes = a<std::vector<std::string>>(), .passed_over = a<std::string>()};
  (void)RuleReport{a<std::string>(), a<Verdict>(), a<std::optional<Counterexample>>(), a<int64_t>(), a<int64_t>(), a<std::vector<std::string>>(), a<std::string>()};
  gives<std::vector<RuleReport>>(check_rules(a<const Registry&>(), a<const std::vector<Example>&>(), a<const std::vector<Rule>&>(), a<const CheckOptions&>()));
  gives<std::vector<RuleReport>>(check_rules(a<const Registry&>(), a<const std::vector<Example>&>(), a<const std::vector<Rule>&>()));
  gives<std::string_view>(to_string(a<Verdict>()));
  gives<std::string>(to_string(a<const Counterexample&>()));
}
#include "sim/checker/inputs.hpp"
void use_sim_checker_inputs() {
  static_assert(std::is_same_v<Terms, std::vector<Tensor>>);
  (void)Bounds{.low = a<double>(), .high = a<double>(), .narrowed = a<bool>()};
  (void)Bounds{a<double>(), a<double>(), a<bool>()};
  gives<bool>(a<const Bounds&>().contain(a<double>()));
  gives<Bounds>(bounds_of(a<const Example&>(), a<uint64_t>(), a<const std::vector<Tensor>&>()));
  gives<std::vector<Tensor>>(draw_values(a<const Example&>(), a<const std::vector<Tensor>&>(), a<uint64_t>()));
  gives<std::vector<Tensor>>(draw_terms(a<const Tensor&>(), a<const Mesh&>(), a<const std::vector<Placement>&>(), a<const Bounds&>(), a<uint64_t>()));
  gives<std::vector<Tensor>>(deal_pieces(a<const std::vector<Tensor>&>(), a<const Mesh&>(), a<const std::vector<Placement>&>()));
  gives<bool>(in_domain(a<const Tensor&>(), a<const Domain&>()));
  gives<bool>(all_finite(a<const Tensor&>()));
}
#include "sim/verify/assemble.hpp"
void use_sim_verify_assemble() {
  (void)Assembled{.value = a<Tensor>(), .magnitude = a<Tensor>(), .was_pending = a<bool>()};
  (void)Assembled{a<Tensor>(), a<Tensor>(), a<bool>()};
  gives<int>(first_replica(a<const TensorSpec&>(), a<int>()));
  gives<std::optional<Failure>>(check_pieces(a<const TensorSpec&>(), a<const std::vector<Tensor>&>()));
  gives<Assembled>(assemble(a<const TensorSpec&>(), a<const std::vector<Tensor>&>()));
  gives<bool>(pieces_are_parts_of(a<const TensorSpec&>(), a<const std::vector<Tensor>&>(), a<const Tensor&>()));
  gives<std::vector<int>>(holders_of(a<const TensorSpec&>(), a<const std::vector<int64_t>&>()));
}
#include "sim/checker/trial.hpp"
void use_sim_checker_trial() {
  static_assert(std::is_same_v<ProgramRunner, std::function<bool (Counterexample&)>>);
  (void)Case{.example = a<Example>(), .outputs = a<std::vector<Tensor>>(), .mesh = a<Mesh>(), .strategy = a<Strategy>(), .plain_kernel = a<bool>(), .run_program = a<std::function<bool (Counterexample&)>>()};
  (void)Case{a<Example>(), a<std::vector<Tensor>>(), a<Mesh>(), a<Strategy>(), a<bool>(), a<std::function<bool (Counterexample&)>>()};
  gives<Example>(completed(a<Example>()));
  gives<std::vector<Tensor>>(output_metas(a<const Registry&>(), a<const Example&>()));
  gives<Example>(runnable(a<const Registry&>(), a<const Example&>()));
  static_assert(std::is_same_v<Inputs, std::vector<std::vector<Tensor>>>);
  gives<std::vector<std::vector<Tensor>>>(draw_inputs(a<const Case&>(), a<uint64_t>()));
  (void)Trial(a<const Registry&>(), a<const Case&>(), a<const std::vector<std::vector<Tensor>>&>());
  gives<const std::string&>(a<const Trial&>().excuse());
  gives<std::optional<Counterexample>>(a<Trial&>().run());
  gives<std::optional<Counterexample>>(a<Trial&>().run_ranks(a<const std::vector<std::vector<Placement>>&>()));
  gives<std::optional<Counterexample>>(a<const Trial&>().judge(a<uint64_t>(), a<const std::vector<Placement>&>()));
  (void)Refutation{.tested = a<Case>(), .inputs = a<std::vector<std::vector<Tensor>>>(), .counterexample = a<Counterexample>()};
  (void)Refutation{a<Case>(), a<std::vector<std::vector<Tensor>>>(), a<Counterexample>()};
  (void)SearchResult{.judged = a<int>(), .excuse = a<std::string>(), .refutation = a<std::optional<Refutation>>()};
  (void)SearchResult{a<int>(), a<std::string>(), a<std::optional<Refutation>>()};
  gives<SearchResult>(search(a<const Registry&>(), a<const Case&>(), a<uint64_t>(), a<int>()));
  (void)ShardSizes{.unequal = a<bool>(), .empty = a<bool>()};
  (void)ShardSizes{a<bool>(), a<bool>()};
  gives<ShardSizes>(shard_sizes(a<const Case&>()));
}
#include "sim/checker/shrink.hpp"
void use_sim_checker_shrink() {
  (void)Freedom{.shapes = a<bool>(), .mesh = a<bool>(), .arguments = a<bool>(), .still_claimed = a<std::function<bool (const Case&)>>()};
  (void)Freedom{a<bool>(), a<bool>(), a<bool>(), a<std::function<bool (const Case&)>>()};
  gives<Refutation>(shrink(a<const Registry&>(), a<Refutation>(), a<const Freedom&>(), a<uint64_t>()));
}
#include "sim/checker/evidence.hpp"
void use_sim_checker_evidence() {
  (void)Evidence(a<std::string>());
  a<Evidence&>().add(a<const Case&>(), a<SearchResult>());
  a<Evidence&>().add_contrast(a<const Case&>(), a<const SearchResult&>());
  a<Evidence&>().pass_over(a<std::string>());
  a<Evidence&>().merge(a<Evidence>());
  gives<bool>(a<const Evidence&>().exercised());
  gives<const std::optional<Refutation>&>(a<const Evidence&>().refutation());
  gives<RuleReport>(a<const Evidence&>().report(a<const Registry&>(), a<const Freedom*>(), a<uint64_t>()));
}
#include "sim/checker/strategy_check.hpp"
void use_sim_checker_strategy_check() {
  (void)KeyFault{.argument = a<std::string>(), .message = a<std::string>()};
  (void)KeyFault{a<std::string>(), a<std::string>()};
  (void)StrategyReport{.rules = a<std::vector<RuleReport>>(), .key_faults = a<std::vector<KeyFault>>(), .calls = a<int64_t>(), .runs = a<int64_t>()};
  (void)StrategyReport{a<std::vector<RuleReport>>(), a<std::vector<KeyFault>>(), a<int64_t>(), a<int64_t>()};
  (void)StrategyOptions{.seed = a<uint64_t>(), .meshes = a<std::vector<Mesh>>(), .calls = a<int>(), .trials = a<int>(), .shrink = a<bool>()};
  (void)StrategyOptions{a<uint64_t>(), a<std::vector<Mesh>>(), a<int>(), a<int>(), a<bool>()};
  gives<StrategyReport>(check_strategy(a<const Registry&>(), a<const Op&>(), a<const StrategyOptions&>()));
  gives<StrategyReport>(check_strategy(a<const Registry&>(), a<const Op&>()));
  gives<StrategyReport>(check_strategy(a<const Registry&>(), a<const Example&>(), a<const StrategyOptions&>()));
  gives<StrategyReport>(check_strategy(a<const Registry&>(), a<const Example&>()));
  gives<bool>(offers(a<Propagator&>(), a<const Call&>(), a<const Mesh&>(), a<const Strategy&>()));
  gives<std::vector<KeyFault>>(check_cache_key(a<const Registry&>(), a<const std::vector<Example>&>(), a<uint64_t>()));
}
#include "sim/checker/call_check.hpp"
void use_sim_checker_call_check() {
  (void)StrategyFindings{.rules = a<std::map<std::string, Evidence>>(), .whole_mesh_faults = a<std::map<std::string, Evidence>>(), .runs = a<int64_t>()};
  (void)StrategyFindings{a<std::map<std::string, Evidence>>(), a<std::map<std::string, Evidence>>(), a<int64_t>()};
  static_assert(std::is_same_v<StrategyFindings::EvidenceByLabel, std::map<std::string, Evidence>>);
  gives<bool>(a<const StrategyFindings&>().takes_whole_mesh_faults());
  a<StrategyFindings&>().merge(a<StrategyFindings>());
  gives<Example>(lowered(a<const Example&>()));
  gives<StrategyFindings>(check_calls(a<const Registry&>(), a<const Op&>(), a<std::span<const Example>>(), a<const StrategyOptions&>(), a<uint64_t>()));
}
#include "sim/report/baseline.hpp"
void use_sim_report_baseline() {
  (void)BaselineEntry{.file = a<std::string>(), .name = a<std::string>(), .finding = a<std::string>()};
  (void)BaselineEntry{a<std::string>(), a<std::string>(), a<std::string>()};
  gives<std::strong_ordering>(a<const BaselineEntry&>().operator<=>(a<const BaselineEntry&>()));
  gives<std::vector<BaselineEntry>>(read_baseline(a<const std::string&>()));
  gives<std::string>(baseline_text(a<std::vector<BaselineEntry>>()));
}
#include "sim/report/exit_status.hpp"
void use_sim_report_exit_status() {
  (void)kExitPassed;
  (void)kExitFailed;
  (void)kExitBadInput;
}
#include "sim/report/ledger.hpp"
void use_sim_report_ledger() {
  (void)Row{.name = a<std::string>(), .file = a<std::string>(), .line = a<int>(), .status = a<Row::Status>(), .findings = a<std::vector<std::string>>(), .message = a<std::string>(), .details = a<std::string>(), .seconds = a<double>()};
  (void)Row{a<std::string>(), a<std::string>(), a<int>(), a<Row::Status>(), a<std::vector<std::string>>(), a<std::string>(), a<std::string>(), a<double>()};
  static_assert(int(Row::Status::pass) == 0 && int(Row::Status::fail) == 1 && int(Row::Status::invalid) == 2 && int(Row::Status::untested) == 3);
  gives<std::string_view>(to_string(a<Row::Status>()));
  (void)LedgerFiles{.junit = a<std::string>(), .baseline = a<std::string>(), .write_baseline = a<std::string>()};
  (void)LedgerFiles{a<std::string>(), a<std::string>(), a<std::string>()};
  (void)Ledger(a<std::string>(), a<std::string>(), a<LedgerFiles>());
  gives<bool>(a<const Ledger&>().is_known(a<const Row&>()));
  a<Ledger&>().add(a<Row>());
  (void)Ledger::Closing{.exit_status = a<int>(), .summary = a<std::string>()};
  (void)Ledger::Closing{a<int>(), a<std::string>()};
  gives<Ledger::Closing>(a<const Ledger&>().close());
}
#include "sim/scenario/node.hpp"
void use_sim_scenario_node() {
  (void)InvalidAt(a<int>(), a<const std::string&>());
  gives<int>(a<const InvalidAt&>().line());
  throw_invalid_at(a<int>(), a<fmt::basic_string_view<char>>(), a<fmt::basic_format_args<fmt::basic_format_context<fmt::appender, char>>>());
  { using shardsim::reject_at; }
  at_line(a<int>(), a<std::string_view>(), a<FunctionRef<void ()>>());
  static_assert(int(Node::Kind::null) == 0 && int(Node::Kind::boolean) == 1 && int(Node::Kind::integer) == 2 && int(Node::Kind::real) == 3 && int(Node::Kind::string) == 4 && int(Node::Kind::list) == 5 && int(Node::Kind::map) == 6);
  (void)Node();
  (void)Node(a<bool>());
  (void)Node(a<int>());
  (void)Node(a<int64_t>());
  (void)Node(a<double>());
  (void)Node(a<std::string>());
  (void)Node(a<std::string_view>());
  (void)Node(a<const char*>());
  gives<Node>(Node::list(a<std::vector<Node>>()));
  gives<Node>(Node::list());
  gives<Node>(Node::map());
  gives<Node&>(a<Node&>().add(a<Node>()));
  gives<Node&>(a<Node&>().set(a<std::string>(), a<Node>(), a<int>()));
  gives<Node&>(a<Node&>().set(a<std::string>(), a<Node>()));
  gives<Node&>(a<Node&>().on_line(a<int>()));
  gives<Node&>(a<Node&>().spelled(a<std::string>()));
  gives<Node&>(a<Node&>().as_block());
  gives<Node::Kind>(a<const Node&>().kind());
  gives<bool>(a<const Node&>().is_null());
  gives<bool>(a<const Node&>().is_number());
  gives<bool>(a<const Node&>().is_string());
  gives<bool>(a<const Node&>().is_list());
  gives<bool>(a<const Node&>().is_map());
  gives<bool>(a<const Node&>().is_block());
  gives<int>(a<const Node&>().line());
  gives<std::string>(a<const Node&>().text(a<std::string_view>()));
  gives<Scalar>(a<const Node&>().number(a<std::string_view>()));
  gives<int64_t>(a<const Node&>().integer(a<std::string_view>()));
  gives<const std::vector<Node>&>(a<const Node&>().items(a<std::string_view>()));
  gives<const std::vector<Node::Entry>&>(a<const Node&>().entries(a<std::string_view>()));
  gives<const Node*>(a<const Node&>().find(a<std::string_view>()));
  gives<const Node&>(a<const Node&>().require(a<std::string_view>(), a<std::string_view>()));
  a<const Node&>().check_keys(a<const std::vector<std::string>&>(), a<std::string_view>());
  (void)Node::Entry{.key = a<std::string>(), .line = a<int>(), .value = a<Node>()};
  (void)Node::Entry{a<std::string>(), a<int>(), a<Node>()};
  gives<Node>(parse_json(a<std::string_view>(), a<int>()));
  gives<Node>(parse_json(a<std::string_view>()));
  gives<Node>(parse_yaml(a<std::string_view>(), a<int>()));
  gives<Node>(parse_yaml(a<std::string_view>()));
  gives<std::string>(to_json(a<const Node&>()));
}
#include "sim/scenario/program.hpp"
void use_sim_scenario_program() {
  (void)Expression{.kind = a<Expression::Kind>(), .literal = a<Value>(), .name = a<std::string>(), .operands = a<std::vector<Expression>>(), .keywords = a<std::vector<std::string>>(), .placements = a<std::vector<Placement>>()};
  (void)Expression{a<Expression::Kind>(), a<Value>(), a<std::string>(), a<std::vector<Expression>>(), a<std::vector<std::string>>(), a<std::vector<Placement>>()};
  static_assert(int(Expression::Kind::literal) == 0 && int(Expression::Kind::name) == 1 && int(Expression::Kind::list) == 2 && int(Expression::Kind::call) == 3 && int(Expression::Kind::redistribute) == 4);
  (void)Statement{.targets = a<std::vector<std::string>>(), .unpacks = a<bool>(), .value = a<Expression>(), .text = a<std::string>()};
  (void)Statement{a<std::vector<std::string>>(), a<bool>(), a<Expression>(), a<std::string>()};
  (void)RankCondition{.comparison = a<RankCondition::Comparison>(), .bound = a<int64_t>()};
  (void)RankCondition{a<RankCondition::Comparison>(), a<int64_t>()};
  static_assert(int(RankCondition::Comparison::equal) == 0 && int(RankCondition::Comparison::not_equal) == 1 && int(RankCondition::Comparison::less) == 2 && int(RankCondition::Comparison::at_least) == 3);
  gives<bool>(a<const RankCondition&>().holds(a<int>()));
  (void)Line{.number = a<int>(), .file_line = a<int>(), .text = a<std::string>(), .condition = a<std::optional<RankCondition>>(), .statement = a<Statement>(), .otherwise = a<std::optional<Statement>>()};
  (void)Line{a<int>(), a<int>(), a<std::string>(), a<std::optional<RankCondition>>(), a<Statement>(), a<std::optional<Statement>>()};
  gives<const Statement*>(a<const Line&>().statement_for(a<int>()));
  static_assert(std::is_same_v<Program, std::vector<Line>>);
  static_assert(int(Returns::no) == 0 && int(Returns::yes) == 1);
  (void)kReturned;
  gives<std::vector<Line>>(parse_program(a<const std::vector<std::string>&>(), a<Returns>(), a<const std::vector<int>&>()));
  gives<std::vector<Line>>(parse_program(a<const std::vector<std::string>&>()));
  gives<bool>(is_variable_name(a<std::string_view>()));
  collect_names(a<const Expression&>(), a<std::vector<std::string>&>());
  gives<std::vector<const Statement*>>(statements_of(a<const Line&>()));
}
#include "sim/scenario/scenario.hpp"
void use_sim_scenario_scenario() {
  (void)SourceLocation{.file = a<std::string>(), .line = a<int>()};
  (void)SourceLocation{a<std::string>(), a<int>()};
  (void)TensorInput{.name = a<std::string>(), .spec = a<TensorSpec>(), .domain = a<Domain>(), .locals = a<std::vector<Tensor>>()};
  (void)TensorInput{a<std::string>(), a<TensorSpec>(), a<Domain>(), a<std::vector<Tensor>>()};
  (void)Fault{.kind = a<Fault::Kind>(), .rank = a<int>(), .line = a<int>()};
  (void)Fault{a<Fault::Kind>(), a<int>(), a<int>()};
  static_assert(int(Fault::Kind::crash) == 0 && int(Fault::Kind::stall) == 1 && int(Fault::Kind::corrupt) == 2);
  (void)ExpectedTensor{.name = a<std::string>(), .shape = a<std::optional<std::vector<int64_t>>>(), .dtype = a<std::optional<DType>>(), .placements = a<std::optional<std::vector<Placement>>>(), .values = a<Tensor>(), .locals = a<std::optional<std::vector<Tensor>>>()};
  (void)ExpectedTensor{a<std::string>(), a<std::optional<std::vector<int64_t>>>(), a<std::optional<DType>>(), a<std::optional<std::vector<Placement>>>(), a<Tensor>(), a<std::optional<std::vector<Tensor>>>()};
  (void)ExpectedFailure{.kind = a<FailureKind>(), .line = a<std::optional<int>>(), .ranks = a<std::optional<std::vector<int>>>()};
  (void)ExpectedFailure{a<FailureKind>(), a<std::optional<int>>(), a<std::optional<std::vector<int>>>()};
  (void)Expectations{.tensors = a<std::vector<ExpectedTensor>>(), .max_traffic = a<std::optional<int64_t>>(), .failure = a<std::optional<ExpectedFailure>>()};
  (void)Expectations{a<std::vector<ExpectedTensor>>(), a<std::optional<int64_t>>(), a<std::optional<ExpectedFailure>>()};
  (void)OwnOp{.schema = a<std::string>(), .body = a<std::vector<Line>>(), .rules = a<std::optional<std::vector<Rule>>>()};
  (void)OwnOp{a<std::string>(), a<std::vector<Line>>(), a<std::optional<std::vector<Rule>>>()};
  (void)GivenRules{.op = a<std::string>(), .rules = a<std::vector<Rule>>()};
  (void)GivenRules{a<std::string>(), a<std::vector<Rule>>()};
  (void)Scenario{.name = a<std::string>(), .source = a<SourceLocation>(), .mesh = a<Mesh>(), .tensors = a<std::vector<TensorInput>>(), .program = a<std::vector<Line>>(), .own_registry = a<std::shared_ptr<const Registry>>(), .faults = a<std::vector<Fault>>(), .expect = a<Expectations>(), .ops = a<std::vector<OwnOp>>(), .rules = a<std::vector<GivenRules>>(), .description = a<std::string>()};
  (void)Scenario{a<std::string>(), a<SourceLocation>(), a<Mesh>(), a<std::vector<TensorInput>>(), a<std::vector<Line>>(), a<std::shared_ptr<const Registry>>(), a<std::vector<Fault>>(), a<Expectations>(), a<std::vector<OwnOp>>(), a<std::vector<GivenRules>>(), a<std::string>()};
}
#include "sim/scenario/records.hpp"
void use_sim_scenario_records() {
  static_assert(int(DocumentKind::scenario) == 0 && int(DocumentKind::rule_file) == 1);
  (void)kBaselineKey;
  (void)Document{.state = a<Document::State>(), .name = a<std::string>(), .source = a<SourceLocation>(), .root = a<Node>(), .error = a<std::string>()};
  (void)Document{a<Document::State>(), a<std::string>(), a<SourceLocation>(), a<Node>(), a<std::string>()};
  static_assert(int(Document::State::ready) == 0 && int(Document::State::invalid) == 1 && int(Document::State::filtered_out) == 2 && int(Document::State::other_kind) == 3);
  gives<bool>(a<Document&>().interpret(a<FunctionRef<void (const Node&)>>()));
  (void)Record{.source = a<SourceLocation>(), .text = a<std::string_view>(), .file_text = a<std::shared_ptr<const std::string>>(), .is_json = a<bool>(), .alone_in_file = a<bool>(), .from_folder = a<bool>(), .error = a<std::string>()};
  (void)Record{a<SourceLocation>(), a<std::string_view>(), a<std::shared_ptr<const std::string>>(), a<bool>(), a<bool>(), a<bool>(), a<std::string>()};
  gives<Document>(a<const Record&>().open(a<DocumentKind>(), a<std::string_view>()));
  gives<Document>(a<const Record&>().open(a<DocumentKind>()));
  gives<std::vector<Record>>(find_records(a<const std::vector<std::string>&>()));
  gives<std::vector<Record>>(split_records(a<const std::string&>(), a<std::string>()));
  gives<std::string>(read_text_file(a<const std::string&>()));
  gives<std::string>(to_string(a<const SourceLocation&>()));
}
#include "sim/checker/outcome.hpp"
void use_sim_checker_outcome() {
  (void)Outcome{.row = a<Row>(), .json = a<std::string>(), .text = a<std::string>(), .scenarios = a<std::string>()};
  (void)Outcome{a<Row>(), a<std::string>(), a<std::string>(), a<std::string>()};
  gives<Outcome>(guarded(a<const std::string&>(), a<const SourceLocation&>(), a<FunctionRef<void (Outcome&, Node&)>>()));
  gives<Outcome>(guarded(a<const Record&>(), a<std::string_view>(), a<FunctionRef<void (const Node&, Outcome&, Node&)>>()));
  spread_over_job(a<Transport&>(), a<int64_t>(), a<FunctionRef<Outcome (int64_t)>>(), a<FunctionRef<bool (Outcome)>>(), a<const std::function<int (int64_t)>&>());
  spread_over_job(a<Transport&>(), a<int64_t>(), a<FunctionRef<Outcome (int64_t)>>(), a<FunctionRef<bool (Outcome)>>());
  gives<std::string>(indented(a<std::string_view>(), a<std::string_view>()));
}
#include "sim/checker/check_outcome.hpp"
void use_sim_checker_check_outcome() {
  (void)RowOptions{.seed = a<uint64_t>(), .filter = a<std::string>(), .verbose = a<bool>(), .replays = a<bool>()};
  (void)RowOptions{a<uint64_t>(), a<std::string>(), a<bool>(), a<bool>()};
  gives<Outcome>(check_record(a<const Registry&>(), a<const Record&>(), a<const RowOptions&>()));
  gives<Outcome>(check_op(a<const Registry&>(), a<const Op&>(), a<int>(), a<const RowOptions&>()));
}
#include "sim/checker/discover.hpp"
void use_sim_checker_discover() {
  (void)Discovery{.rules = a<std::vector<Rule>>(), .missing = a<std::vector<Rule>>(), .nearly = a<std::vector<std::pair<Rule, std::string>>>()};
  (void)Discovery{a<std::vector<Rule>>(), a<std::vector<Rule>>(), a<std::vector<std::pair<Rule, std::string>>>()};
  gives<Discovery>(discover(a<const Registry&>(), a<const std::vector<Example>&>(), a<const CheckOptions&>()));
  gives<Outcome>(discover_record(a<const Registry&>(), a<const Record&>(), a<uint64_t>(), a<std::string_view>()));
  gives<Outcome>(discover_op(a<const Registry&>(), a<const Op&>(), a<uint64_t>()));
}
#include "sim/checker/random_program.hpp"
void use_sim_checker_random_program() {
  (void)ProgramGenerator(a<const Registry&>(), a<std::vector<const Op*>>());
  gives<Scenario>(a<const ProgramGenerator&>().draw(a<uint64_t>(), a<uint64_t>()));
  gives<Scenario>(a<const ProgramGenerator&>().draw(a<uint64_t>()));
}
#include "sim/runtime/observer.hpp"
void use_sim_runtime_observer() {
  (void)Site{.file = a<const char*>(), .line = a<int>()};
  (void)Site{a<const char*>(), a<int>()};
  a<ProgressObserver&>().reached(a<std::span<const int>>(), a<Site>());
  a<ProgressObserver&>().entered(a<std::span<const int>>(), a<Site>(), a<int64_t>(), a<std::string_view>(), a<const Plan&>());
}
#include "sim/verify/run.hpp"
void use_sim_verify_run() {
  (void)RunOptions{.seed = a<uint64_t>(), .planner = a<Planner>(), .strict = a<bool>(), .drift = a<bool>(), .schedule = a<std::optional<uint64_t>>(), .trace = a<bool>(), .memory_limit = a<int64_t>(), .observer = a<ProgressObserver*>()};
  (void)RunOptions{a<uint64_t>(), a<Planner>(), a<bool>(), a<bool>(), a<std::optional<uint64_t>>(), a<bool>(), a<int64_t>(), a<ProgressObserver*>()};
  (void)LineTrace{.number = a<int>(), .text = a<std::string>(), .results = a<std::vector<std::pair<std::string, TensorSpec>>>(), .plans = a<std::vector<Plan>>()};
  (void)LineTrace{a<int>(), a<std::string>(), a<std::vector<std::pair<std::string, TensorSpec>>>(), a<std::vector<Plan>>()};
  static_assert(int(Status::pass) == 0 && int(Status::fail) == 1 && int(Status::invalid) == 2);
  (void)ScenarioResult{.name = a<std::string>(), .source = a<SourceLocation>(), .mesh = a<Mesh>(), .status = a<Status>(), .failure = a<std::optional<Failure>>(), .failing_text = a<std::string>(), .failing_file_line = a<int>(), .error = a<std::string>(), .exception = a<std::__exception_ptr::exception_ptr>(), .traffic = a<int64_t>(), .collectives = a<int64_t>(), .seconds = a<double>(), .drift = a<std::optional<double>>(), .lines = a<std::vector<LineTrace>>()};
  (void)ScenarioResult{a<std::string>(), a<SourceLocation>(), a<Mesh>(), a<Status>(), a<std::optional<Failure>>(), a<std::string>(), a<int>(), a<std::string>(), a<std::__exception_ptr::exception_ptr>(), a<int64_t>(), a<int64_t>(), a<double>(), a<std::optional<double>>(), a<std::vector<LineTrace>>()};
  locate_failure(a<const Scenario&>(), a<ScenarioResult&>());
  (void)ScenarioRunner(a<const Registry&>(), a<RunOptions>());
  gives<ScenarioResult>(a<ScenarioRunner&>().run(a<const Scenario&>()));
  gives<ScenarioResult>(a<ScenarioRunner&>().run(a<const Scenario&>(), a<Transport&>()));
  a<ScenarioRunner&>().set_schedule(a<std::optional<uint64_t>>());
  gives<Propagator&>(a<ScenarioRunner&>().propagator());
}
#include "sim/checker/fuzz.hpp"
void use_sim_checker_fuzz() {
  gives<Outcome>(fuzz_one(a<const Registry&>(), a<const ProgramGenerator&>(), a<const RunOptions&>(), a<int64_t>()));
  gives<bool>(is_refused_for_rounding(a<const Scenario&>(), a<const Failure&>(), a<ScenarioRunner&>()));
  gives<Scenario>(shrink_scenario(a<Scenario>(), a<ScenarioRunner&>()));
}
#include "sim/checker/replay.hpp"
void use_sim_checker_replay() {
  gives<Scenario>(replay_of(a<const Counterexample&>(), a<const std::string&>()));
  gives<bool>(ran_out_of_range(a<const Failure&>()));
}
#include "sim/checker/rule_file.hpp"
void use_sim_checker_rule_file() {
  (void)RuleFile{.registry = a<std::shared_ptr<const Registry>>(), .own_ops = a<std::vector<OwnOp>>(), .op = a<const Op*>(), .example = a<std::optional<Example>>(), .meshes = a<std::vector<Mesh>>(), .rules = a<std::vector<Rule>>(), .unsound = a<std::vector<Rule>>()};
  (void)RuleFile{a<std::shared_ptr<const Registry>>(), a<std::vector<OwnOp>>(), a<const Op*>(), a<std::optional<Example>>(), a<std::vector<Mesh>>(), a<std::vector<Rule>>(), a<std::vector<Rule>>()};
  gives<std::vector<Example>>(a<const RuleFile&>().examples(a<uint64_t>(), a<int>()));
  gives<RuleFile>(read_rule_file(a<const Node&>(), a<const Registry&>()));
  gives<std::vector<const Op*>>(select_ops(a<const Registry&>(), a<const std::vector<std::string>&>(), a<bool>()));
}
#include "sim/checker/samples.hpp"
void use_sim_checker_samples() {
  gives<std::optional<Example>>(draw_example(a<const Registry&>(), a<const Op&>(), a<uint64_t>()));
  gives<std::vector<Example>>(draw_examples(a<const Registry&>(), a<const Op&>(), a<uint64_t>(), a<int>()));
  gives<Mesh>(draw_mesh(a<Random&>()));
  gives<std::vector<Placement>>(draw_placements(a<Random&>(), a<const Tensor&>(), a<const Domain&>(), a<const Mesh&>()));
}
#include "sim/explain/drawing.hpp"
void use_sim_explain_drawing() {
  gives<std::vector<std::string>>(draw_layout(a<const TensorSpec&>()));
}
#include "sim/explain/explain.hpp"
void use_sim_explain_explain() {
  (void)ExplainOptions{.planner = a<Planner>(), .strict = a<bool>(), .candidates = a<uint64_t>()};
  (void)ExplainOptions{a<Planner>(), a<bool>(), a<uint64_t>()};
  static_assert(std::is_same_v<NamedSpecs, std::vector<std::pair<std::string, TensorSpec>>>);
  (void)CallExplanation{.op = a<std::string>(), .source = a<StrategySource>(), .depth = a<int>(), .inputs = a<std::vector<TensorSpec>>(), .candidates = a<std::vector<Decision>>(), .reason = a<std::string>()};
  (void)CallExplanation{a<std::string>(), a<StrategySource>(), a<int>(), a<std::vector<TensorSpec>>(), a<std::vector<Decision>>(), a<std::string>()};
  (void)MoveExplanation{.plan = a<std::shared_ptr<const Plan>>(), .calls_before = a<uint64_t>()};
  (void)MoveExplanation{a<std::shared_ptr<const Plan>>(), a<uint64_t>()};
  (void)LineExplanation{.number = a<int>(), .text = a<std::string>(), .calls = a<std::vector<CallExplanation>>(), .moves = a<std::vector<MoveExplanation>>(), .results = a<std::vector<std::pair<std::string, TensorSpec>>>(), .notes = a<std::vector<std::string>>(), .cost = a<Cost>(), .peak_memory = a<int64_t>()};
  (void)LineExplanation{a<int>(), a<std::string>(), a<std::vector<CallExplanation>>(), a<std::vector<MoveExplanation>>(), a<std::vector<std::pair<std::string, TensorSpec>>>(), a<std::vector<std::string>>(), a<Cost>(), a<int64_t>()};
  (void)Explanation{.name = a<std::string>(), .source = a<SourceLocation>(), .mesh = a<Mesh>(), .outcome = a<Explanation::Outcome>(), .message = a<std::string>(), .inputs = a<std::vector<std::pair<std::string, TensorSpec>>>(), .lines = a<std::vector<LineExplanation>>(), .cost = a<Cost>(), .peak_memory = a<int64_t>()};
  (void)Explanation{a<std::string>(), a<SourceLocation>(), a<Mesh>(), a<Explanation::Outcome>(), a<std::string>(), a<std::vector<std::pair<std::string, TensorSpec>>>(), a<std::vector<LineExplanation>>(), a<Cost>(), a<int64_t>()};
  static_assert(int(Explanation::Outcome::explained) == 0 && int(Explanation::Outcome::incomplete) == 1 && int(Explanation::Outcome::refused) == 2 && int(Explanation::Outcome::invalid) == 3);
  gives<Explanation>(explain(a<const Scenario&>(), a<const Registry&>(), a<const ExplainOptions&>()));
  gives<Explanation>(explain(a<const Scenario&>(), a<const Registry&>()));
  gives<std::string_view>(to_string(a<Explanation::Outcome>()));
  gives<std::string>(to_text(a<const Explanation&>()));
  gives<std::string>(to_json(a<const Explanation&>()));
}
#include "sim/monitor/frame.hpp"
void use_sim_monitor_frame() {
  (void)monitor::kMaxPayload;
  (void)monitor::Frame{.type = a<monitor::Frame::Type>(), .payload = a<std::string>()};
  (void)monitor::Frame{a<monitor::Frame::Type>(), a<std::string>()};
  static_assert(int(monitor::Frame::Type::hello) == 0 && int(monitor::Frame::Type::welcome) == 1 && int(monitor::Frame::Type::heartbeat) == 2 && int(monitor::Frame::Type::note) == 3 && int(monitor::Frame::Type::goodbye) == 4 && int(monitor::Frame::Type::verdict) == 5);
  gives<bool>(a<const monitor::Frame&>().operator==(a<const monitor::Frame&>()));
  gives<std::string>(monitor::encode(a<const monitor::Frame&>()));
  (void)monitor::FrameParser(a<uint64_t>());
  gives<std::optional<monitor::Frame>>(a<monitor::FrameParser&>().next(a<std::string_view&>()));
  gives<bool>(a<const monitor::FrameParser&>().broken());
  gives<uint64_t>(a<const monitor::FrameParser&>().buffered());
  a<monitor::FrameParser&>().allow(a<uint64_t>());
}
#include "sim/monitor/heartbeat.hpp"
void use_sim_monitor_heartbeat() {
  (void)monitor::Position{.task = a<int64_t>(), .ranks = a<std::vector<IndexRange>>(), .line = a<int>(), .text = a<std::string>()};
  (void)monitor::Position{a<int64_t>(), a<std::vector<IndexRange>>(), a<int>(), a<std::string>()};
  (void)monitor::Heartbeat{.waiting = a<bool>(), .idle_seconds = a<double>(), .signal = a<int>(), .error = a<std::string>(), .positions = a<std::vector<monitor::Position>>()};
  (void)monitor::Heartbeat{a<bool>(), a<double>(), a<int>(), a<std::string>(), a<std::vector<monitor::Position>>()};
  gives<std::string>(monitor::encode(a<const monitor::Heartbeat&>()));
  gives<monitor::Heartbeat>(monitor::decode_heartbeat(a<std::string_view>()));
}
#include "sim/monitor/host.hpp"
void use_sim_monitor_host() {
  gives<std::string>(monitor::machine_identity());
  gives<std::string>(monitor::network_identity());
  gives<std::vector<std::string>>(monitor::outside_addresses());
}
#include "sim/monitor/incident.hpp"
void use_sim_monitor_incident() {
  (void)monitor::Sighting{.link = a<monitor::Sighting::Link>(), .silent_seconds = a<double>(), .heartbeat = a<monitor::Heartbeat>()};
  (void)monitor::Sighting{a<monitor::Sighting::Link>(), a<double>(), a<monitor::Heartbeat>()};
  static_assert(int(monitor::Sighting::Link::none) == 0 && int(monitor::Sighting::Link::open) == 1 && int(monitor::Sighting::Link::closed) == 2 && int(monitor::Sighting::Link::said_goodbye) == 3);
  (void)monitor::Incident{.cause = a<monitor::Incident::Cause>(), .culprits = a<std::vector<int>>(), .sightings = a<std::vector<monitor::Sighting>>()};
  (void)monitor::Incident{a<monitor::Incident::Cause>(), a<std::vector<int>>(), a<std::vector<monitor::Sighting>>()};
  static_assert(int(monitor::Incident::Cause::died) == 0 && int(monitor::Incident::Cause::gave_up) == 1 && int(monitor::Incident::Cause::terminated) == 2 && int(monitor::Incident::Cause::silent) == 3 && int(monitor::Incident::Cause::stuck) == 4 && int(monitor::Incident::Cause::all_waiting) == 5 && int(monitor::Incident::Cause::interrupted) == 6);
  gives<int>(a<const monitor::Incident&>().exit_status());
  gives<std::vector<int>>(a<const monitor::Incident&>().last_known_ranks());
  gives<Failure>(a<const monitor::Incident&>().as_failure(a<int64_t>(), a<std::vector<int>>()));
  gives<std::optional<monitor::Incident>>(monitor::diagnose(a<const std::vector<monitor::Sighting>&>(), a<double>()));
  gives<std::string>(monitor::picture(a<const Failure&>()));
}
#include "sim/monitor/tracker.hpp"
void use_sim_monitor_tracker() {
  a<monitor::Tracker&>().begin(a<int64_t>(), a<std::string_view>());
  a<monitor::Tracker&>().end();
  a<monitor::Tracker&>().reached(a<std::span<const int>>(), a<Site>());
  a<monitor::Tracker&>().entered(a<std::span<const int>>(), a<Site>(), a<int64_t>(), a<std::string_view>(), a<const Plan&>());
  gives<uint64_t>(a<const monitor::Tracker&>().events());
  gives<std::vector<monitor::Position>>(a<const monitor::Tracker&>().positions());
}
#include "sim/monitor/monitor.hpp"
void use_sim_monitor_monitor() {
  (void)MonitorOptions{.timeout = a<double>(), .catch_signals = a<bool>()};
  (void)MonitorOptions{a<double>(), a<bool>()};
  a<Monitor::Listener&>().on_note(a<std::string_view>());
  a<Monitor::Listener&>().on_incident(a<const monitor::Incident&>());
  (void)Monitor(a<Transport&>(), a<const MonitorOptions&>());
  gives<Transport&>(a<Monitor&>().transport());
  gives<monitor::Tracker&>(a<Monitor&>().add_tracker());
  a<Monitor&>().with_listener(a<Monitor::Listener&>(), a<FunctionRef<void ()>>());
  a<Monitor&>().post_note(a<std::string>());
  a<Monitor&>().excuse(a<FunctionRef<void ()>>());
  a<Monitor&>().give_up(a<std::string_view>());
}
#include "sim/monitor/network.hpp"
void use_sim_monitor_network() {
  (void)monitor::kTick;
  (void)monitor::Token{.caller = a<std::string>(), .listener = a<std::string>()};
  (void)monitor::Token{a<std::string>(), a<std::string>()};
  (void)monitor::Token::kHalfBytes;
  a<monitor::Network::Handler&>().on_tick();
  a<monitor::Network::Handler&>().on_signal(a<int>());
  a<monitor::Network::Handler&>().on_frame(a<int>(), a<const monitor::Frame&>());
  a<monitor::Network::Handler&>().on_closed(a<int>());
  (void)monitor::Network(a<monitor::Network::Handler&>(), a<int>(), a<int>(), a<monitor::Token>());
  gives<unsigned short>(a<monitor::Network&>().listen(a<const std::string&>()));
  a<monitor::Network&>().start(a<bool>());
  a<monitor::Network&>().connect(a<int>(), a<const std::vector<std::string>&>(), a<unsigned short>());
  a<monitor::Network&>().send(a<int>(), a<const monitor::Frame&>());
  a<monitor::Network&>().send_to_all(a<const monitor::Frame&>());
}
#include "sim/monitor/pulse.hpp"
void use_sim_monitor_pulse() {
  (void)monitor::Pulse(a<Transport&>());
  gives<int>(a<const monitor::Pulse&>().process());
  gives<int>(a<const monitor::Pulse&>().processes());
  a<monitor::Pulse&>().exchange(a<std::span<const Transport::Outgoing>>(), a<std::span<const Transport::Incoming>>());
  gives<monitor::Tracker&>(a<monitor::Pulse&>().add_tracker());
  a<monitor::Pulse&>().excuse(a<FunctionRef<void ()>>());
  a<monitor::Pulse&>().note_signal(a<int>());
  a<monitor::Pulse&>().note_error(a<std::string>());
  gives<monitor::Heartbeat>(a<monitor::Pulse&>().measure(a<double>()));
  gives<std::vector<monitor::Position>>(a<const monitor::Pulse&>().positions());
}
#include "sim/monitor/rendezvous.hpp"
void use_sim_monitor_rendezvous() {
  gives<bool>(monitor::is_watcher(a<int>(), a<int>()));
  gives<std::unique_ptr<monitor::Network>>(monitor::join_network(a<Transport&>(), a<monitor::Network::Handler&>(), a<bool>()));
}
#include "sim/plugin/loader.hpp"
void use_sim_plugin_loader() {
  load_plugin(a<const std::string&>(), a<Registry&>());
}
#include "sim/plugin/plugin.hpp"
void use_sim_plugin_plugin() {
  (void)kVersion;
  (void)PluginStamp{.version = a<const char*>(), .layout = a<uint64_t>()};
  (void)PluginStamp{a<const char*>(), a<uint64_t>()};
}
#include "sim/report/files.hpp"
void use_sim_report_files() {
  write_file_atomically(a<const std::string&>(), a<std::string_view>());
  check_writable(a<const std::string&>());
}
#include "sim/report/html_figures.hpp"
void use_sim_report_html_figures() {
  gives<std::string>(layout_figure(a<const std::string&>(), a<const TensorSpec&>()));
  gives<std::string>(wrong_elements_figure(a<const WrongElements&>()));
  gives<std::string>(traffic_figures(a<const std::vector<const Plan*>&>(), a<int>()));
}
#include "sim/report/html_page.hpp"
void use_sim_report_html_page() {
  a<HtmlPage&>().add(a<const ScenarioResult&>(), a<bool>(), a<const std::string&>());
  gives<std::string>(a<const HtmlPage&>().render(a<const std::string&>()));
}
#include "sim/report/markup.hpp"
void use_sim_report_markup() {
  gives<std::string>(escape_markup(a<std::string_view>()));
}
#include "sim/report/reporter.hpp"
void use_sim_report_reporter() {
  a<Reporter&>().add(a<const ScenarioResult&>(), a<std::optional<uint64_t>>());
  a<Reporter&>().add(a<const ScenarioResult&>());
  a<Reporter&>().recall(a<const ScenarioResult&>());
  a<Reporter&>().pass_over(a<Document::State>());
  gives<int>(a<Reporter&>().finish());
  (void)ReportOptions{.json = a<bool>(), .files = a<LedgerFiles>(), .html = a<std::string>(), .command = a<std::vector<std::string>>(), .flags = a<std::vector<std::string>>(), .records = a<int64_t>(), .started = a<std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<int64_t, std::ratio<1, 1000000000>>>>()};
  (void)ReportOptions{a<bool>(), a<LedgerFiles>(), a<std::string>(), a<std::vector<std::string>>(), a<std::vector<std::string>>(), a<int64_t>(), a<std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<int64_t, std::ratio<1, 1000000000>>>>()};
  gives<std::unique_ptr<Reporter>>(make_reporter(a<ReportOptions>()));
  gives<ScenarioResult>(invalid_result(a<const Document&>()));
}
#include "sim/report/result_text.hpp"
void use_sim_report_result_text() {
  gives<SourceLocation>(location_of(a<const ScenarioResult&>()));
  gives<std::string>(headline(a<const Failure&>()));
  gives<std::string>(traffic_text(a<const ScenarioResult&>()));
  gives<std::string>(explain_result(a<const ScenarioResult&>(), a<const std::string&>()));
  gives<Node>(failure_json(a<const Failure&>()));
  gives<std::string>(to_json(a<const ScenarioResult&>()));
}
#include "sim/report/terminal.hpp"
void use_sim_report_terminal() {
  static_assert(int(Color::red) == 0 && int(Color::green) == 1 && int(Color::yellow) == 2 && int(Color::dim) == 3 && int(Color::bold) == 4);
  gives<std::string>(paint(a<Color>(), a<std::string_view>()));
  print_out(a<std::string_view>());
  print_error(a<std::string_view>());
  gives<std::string>(printable(a<std::string_view>()));
  gives<std::string>(shell_command(a<const std::vector<std::string>&>()));
  gives<std::string>(format_bytes(a<int64_t>()));
  gives<std::string>(counted(a<int64_t>(), a<std::string_view>()));
  (void)ProgressBar(a<int64_t>());
  a<ProgressBar&>().advance();
}
#include "sim/runtime/distributed_tensor.hpp"
void use_sim_runtime_distributed_tensor() {
  (void)TensorLedger{.live_bytes = a<int64_t>(), .peak_bytes = a<int64_t>(), .released = a<std::optional<std::vector<int>>>()};
  (void)TensorLedger{a<int64_t>(), a<int64_t>(), a<std::optional<std::vector<int>>>()};
  static_assert(std::is_same_v<DistributedTensor::Ptr, std::shared_ptr<DistributedTensor>>);
  (void)DistributedTensor::View{.parent = a<std::shared_ptr<DistributedTensor>>(), .source = a<std::shared_ptr<DistributedTensor>>(), .call = a<Call>(), .decision = a<std::shared_ptr<const Decision>>(), .output = a<int>()};
  (void)DistributedTensor::View{a<std::shared_ptr<DistributedTensor>>(), a<std::shared_ptr<DistributedTensor>>(), a<Call>(), a<std::shared_ptr<const Decision>>(), a<int>()};
  (void)DistributedTensor();
  gives<bool>(a<const DistributedTensor&>().is_stale());
  gives<const DistributedTensor&>(a<const DistributedTensor&>().base());
  (void)a<DistributedTensor&>().id;
  (void)a<DistributedTensor&>().spec;
  (void)a<DistributedTensor&>().pieces;
  (void)a<DistributedTensor&>().label;
  (void)a<DistributedTensor&>().on_any_mesh;
  (void)a<DistributedTensor&>().holds_extremes;
  (void)a<DistributedTensor&>().view;
  (void)a<DistributedTensor&>().writes;
  (void)a<DistributedTensor&>().version;
  (void)a<DistributedTensor&>().ledger;
  (void)a<DistributedTensor&>().charged_bytes;
  gives<bool>(is_pending_extreme(a<const Placement&>()));
  gives<bool>(pads_with_extremes(a<const std::vector<Placement>&>(), a<const std::vector<Placement>&>()));
}
#include "sim/runtime/arbiter.hpp"
void use_sim_runtime_arbiter() {
  (void)Waiter{.kind = a<Waiter::Kind>(), .signature = a<uint64_t>(), .line = a<int>(), .activity = a<std::string>(), .group = a<std::vector<Waiter::Axis>>(), .ranks = a<std::vector<int>>(), .cause = a<std::optional<Failure>>()};
  (void)Waiter{a<Waiter::Kind>(), a<uint64_t>(), a<int>(), a<std::string>(), a<std::vector<Waiter::Axis>>(), a<std::vector<int>>(), a<std::optional<Failure>>()};
  static_assert(int(Waiter::Kind::meeting) == 0 && int(Waiter::Kind::checkpoint) == 1 && int(Waiter::Kind::finished) == 2);
  (void)Waiter::Axis{.size = a<int>(), .stride = a<int>()};
  (void)Waiter::Axis{a<int>(), a<int>()};
  gives<bool>(a<const Waiter::Axis&>().operator==(a<const Waiter::Axis&>()));
  (void)Ruling{.batches = a<std::vector<std::vector<int>>>(), .failure = a<std::optional<Failure>>()};
  (void)Ruling{a<std::vector<std::vector<int>>>(), a<std::optional<Failure>>()};
  gives<Ruling>(arbitrate(a<std::vector<Waiter>>(), a<int>()));
  gives<Failure>(first_cause(a<std::vector<Failure>>()));
}
#include "sim/runtime/fiber.hpp"
void use_sim_runtime_fiber() {
  (void)kMaxFibers;
  (void)Fiber(a<std::function<void ()>>());
  a<Fiber&>().resume();
  a<Fiber&>().yield();
}
#include "sim/runtime/scheduler.hpp"
void use_sim_runtime_scheduler() {
  (void)Meeting{.group = a<const Mesh&>(), .signature = a<uint64_t>(), .line = a<int>(), .describe = a<FunctionRef<std::string ()>>(), .is_traffic = a<bool>()};
  (void)Meeting{a<const Mesh&>(), a<uint64_t>(), a<int>(), a<FunctionRef<std::string ()>>(), a<bool>()};
  (void)Cohort(a<Scheduler&>(), a<std::vector<int>>());
  gives<const std::vector<int>&>(a<const Cohort&>().ranks());
  gives<std::vector<Tensor>>(a<Cohort&>().redistribute(a<const Meeting&>(), a<const Plan&>(), a<std::vector<Tensor>>()));
  gives<std::vector<Tensor>>(a<Cohort&>().redistribute_alone(a<const Plan&>(), a<std::vector<Tensor>>()));
  a<Cohort&>().agree(a<const Meeting&>());
  a<Cohort&>().checkpoint(a<int>(), a<const std::optional<Failure>&>());
  a<Cohort&>().off_fiber(a<FunctionRef<void ()>>());
  (void)Scheduler::Options{.world_size = a<int>(), .order_seed = a<std::optional<uint64_t>>(), .observer = a<ProgressObserver*>()};
  (void)Scheduler::Options{a<int>(), a<std::optional<uint64_t>>(), a<ProgressObserver*>()};
  (void)Scheduler(a<Transport&>(), a<const Scheduler::Options&>());
  gives<std::vector<int>>(a<const Scheduler&>().hosted_ranks());
  a<Scheduler&>().run(a<const std::vector<std::vector<int>>&>(), a<FunctionRef<void (Cohort&)>>(), a<FunctionRef<void ()>>());
  gives<int64_t>(a<const Scheduler&>().traffic_received());
}
#include "sim/runtime/step.hpp"
void use_sim_runtime_step() {
  (void)Snapshot{.id = a<int>(), .spec = a<TensorSpec>(), .pieces = a<std::vector<Tensor>>()};
  (void)Snapshot{a<int>(), a<TensorSpec>(), a<std::vector<Tensor>>()};
  (void)Step{.kind = a<Step::Kind>(), .inputs = a<std::vector<int>>(), .outputs = a<std::vector<Snapshot>>(), .call = a<Call>(), .decision = a<std::shared_ptr<const Decision>>(), .viewed = a<int>(), .parts = a<std::vector<int>>(), .plan = a<std::shared_ptr<const Plan>>(), .name = a<std::string>()};
  (void)Step{a<Step::Kind>(), a<std::vector<int>>(), a<std::vector<Snapshot>>(), a<Call>(), a<std::shared_ptr<const Decision>>(), a<int>(), a<std::vector<int>>(), a<std::shared_ptr<const Plan>>(), a<std::string>()};
  static_assert(int(Step::Kind::input) == 0 && int(Step::Kind::move) == 1 && int(Step::Kind::op) == 2 && int(Step::Kind::composite) == 3 && int(Step::Kind::write) == 4 && int(Step::Kind::show) == 5);
}
#include "sim/runtime/executor.hpp"
void use_sim_runtime_executor() {
  (void)Runtime{.propagator = a<Propagator&>(), .mesh = a<Mesh>(), .strict = a<bool>(), .independent_groups = a<bool>(), .records_steps = a<bool>(), .replicas_share_memory = a<bool>(), .observer = a<ProgressObserver*>(), .check_memory = a<std::function<void (int64_t)>>(), .measure_memory = a<std::function<int64_t (const TensorSpec&, bool)>>(), .on_decision = a<std::function<void (const Query&, const Decision&, int)>>(), .plans = a<std::unordered_multimap<uint64_t, std::shared_ptr<const Plan>>>()};
  (void)Runtime{a<Propagator&>(), a<Mesh>(), a<bool>(), a<bool>(), a<bool>(), a<bool>(), a<ProgressObserver*>(), a<std::function<void (int64_t)>>(), a<std::function<int64_t (const TensorSpec&, bool)>>(), a<std::function<void (const Query&, const Decision&, int)>>(), a<std::unordered_multimap<uint64_t, std::shared_ptr<const Plan>>>()};
  static_assert(std::is_same_v<Executor::Ptr, std::shared_ptr<DistributedTensor>>);
  (void)Executor(a<Runtime&>(), a<Cohort*>());
  gives<Runtime&>(a<const Executor&>().runtime());
  gives<Cohort*>(a<const Executor&>().cohort());
  gives<const TensorLedger&>(a<const Executor&>().ledger());
  gives<Site>(a<const Executor&>().site());
  a<Executor&>().set_site(a<Site>());
  gives<std::shared_ptr<DistributedTensor>>(a<Executor&>().make_tensor(a<TensorSpec>(), a<bool>()));
  gives<std::shared_ptr<DistributedTensor>>(a<Executor&>().make_tensor(a<TensorSpec>()));
  static_assert(int(Executor::Request::spelled_out) == 0 && int(Executor::Request::bookkeeping) == 1 && int(Executor::Request::implicit) == 2 && int(Executor::Request::checking) == 3);
  gives<std::shared_ptr<DistributedTensor>>(a<Executor&>().redistribute(a<const DistributedTensor&>(), a<const std::vector<Placement>&>(), a<Executor::Request>()));
  gives<std::vector<Tensor>>(a<Executor&>().move_pieces(a<const TensorSpec&>(), a<std::vector<Tensor>>(), a<const std::string&>(), a<const std::vector<Placement>&>(), a<Executor::Request>()));
  gives<std::vector<std::vector<Tensor>>>(a<Executor&>().run_local(a<const Call&>(), a<const Mesh&>(), a<const Decision&>(), a<const std::vector<const std::vector<Tensor>*>&>()));
  a<const Executor&>().check_local_shapes(a<const DistributedTensor&>());
  a<Executor&>().agree(a<const Mesh&>(), a<uint64_t>(), a<FunctionRef<std::string ()>>());
  gives<bool>(a<const Executor&>().records_steps());
  a<Executor&>().record(a<Step>());
  a<Executor&>().record_output(a<const DistributedTensor*>());
  gives<std::vector<Step>>(a<Executor&>().take_steps());
  gives<std::vector<int>>(a<Executor&>().take_released());
  gives<const std::vector<std::shared_ptr<const Plan>>&>(a<const Executor&>().plans());
  gives<const Cost&>(a<const Executor&>().total_cost());
  a<Executor&>().stop_counting();
  gives<Snapshot>(snapshot_of(a<const DistributedTensor&>()));
}
#include "sim/runtime/aliasing.hpp"
void use_sim_runtime_aliasing() {
  attach_view(a<DistributedTensor&>(), a<DistributedTensor::View>());
  refresh(a<Executor&>(), a<DistributedTensor&>());
  gives<bool>(hides_repeats(a<const DistributedTensor&>()));
  write(a<Executor&>(), a<DistributedTensor&>(), a<const DistributedTensor&>());
}
#include "sim/runtime/dispatcher.hpp"
void use_sim_runtime_dispatcher() {
  (void)Dispatcher(a<Runtime&>(), a<Cohort*>());
  gives<Executor&>(a<Dispatcher&>().executor());
  a<Dispatcher&>().begin(a<Site>(), a<uint64_t>(), a<bool>());
  a<Dispatcher&>().begin(a<Site>(), a<uint64_t>());
  gives<TensorRef>(a<Dispatcher&>().add_input(a<TensorSpec>(), a<const std::string&>(), a<FunctionRef<std::vector<Tensor> ()>>()));
  gives<DistributedTensor&>(a<const Dispatcher&>().held(a<TensorRef>()));
  gives<DistributedTensor&>(a<Dispatcher&>().read(a<TensorRef>()));
  gives<DType>(a<const Dispatcher&>().number_dtype());
  gives<const Registry&>(a<const Dispatcher&>().registry());
  gives<Value>(a<Dispatcher&>().invoke(a<Binding>()));
  gives<TensorRef>(a<Dispatcher&>().redistribute(a<TensorRef>(), a<const std::vector<Placement>&>()));
  gives<Tensor>(a<const Dispatcher&>().meta(a<TensorRef>()));
  a<Dispatcher&>().release(a<TensorRef>());
  gives<bool>(has_user_strategy(a<const Op&>()));
  gives<std::string>(describe(a<const Decision&>(), a<const Mesh&>()));
}
#include "sim/runtime/local_shape.hpp"
void use_sim_runtime_local_shape() {
  gives<bool>(is_piece_of(a<const Tensor&>(), a<const TensorSpec&>(), a<int>()));
  gives<std::string>(describe_misfit(a<const Tensor&>(), a<const TensorSpec&>(), a<int>()));
}
#include "sim/runtime/minority.hpp"
void use_sim_runtime_minority() {
  gives<uint64_t>(majority_group(a<const std::vector<std::vector<int>>&>()));
  gives<std::vector<int>>(minority_ranks(a<const std::vector<std::vector<int>>&>()));
}
#include "sim/runtime/split.hpp"
void use_sim_runtime_split() {
  gives<Tensor>(generate_piece(a<const Tensor&>(), a<const Domain&>(), a<uint64_t>(), a<const std::vector<std::vector<IndexRange>>&>()));
  gives<Tensor>(pending_contribution(a<const Tensor&>(), a<const TensorSpec&>(), a<uint64_t>(), a<int>()));
}
#include "sim/runtime/wire.hpp"
void use_sim_runtime_wire() {
  a<WireWriter&>().integer(a<int64_t>());
  a<WireWriter&>().text(a<std::string_view>());
  a<WireWriter&>().ranks(a<const std::vector<int>&>());
  a<WireWriter&>().tensor(a<const Tensor&>());
  a<WireWriter&>().failure(a<const Failure&>());
  gives<std::string>(a<WireWriter&>().take());
  (void)WireReader(a<std::string_view>());
  gives<bool>(a<const WireReader&>().at_end());
  gives<int64_t>(a<WireReader&>().integer());
  gives<std::string>(a<WireReader&>().text());
  gives<std::vector<int>>(a<WireReader&>().ranks());
  gives<Tensor>(a<WireReader&>().tensor());
  gives<Failure>(a<WireReader&>().failure());
}
#include "sim/scenario/fields.hpp"
void use_sim_scenario_fields() {
  gives<std::vector<Node>>(one_or_many(a<const Node&>()));
  gives<Mesh>(read_mesh(a<const Node&>()));
  gives<std::vector<int>>(parse_mesh_sizes(a<std::string_view>()));
  gives<Mesh>(resized(a<const Mesh&>(), a<const std::vector<int>&>()));
  gives<std::vector<int64_t>>(read_shape(a<const Node&>()));
  gives<DType>(read_dtype(a<const Node&>()));
  gives<std::vector<Placement>>(read_placements(a<const Node&>()));
  gives<std::vector<Rule>>(read_rules(a<const Node&>()));
  gives<Tensor>(read_numbers(a<const Node&>()));
  check_nesting(a<const Node&>(), a<const std::vector<int64_t>&>(), a<std::string_view>());
  gives<std::vector<TensorInput>>(read_tensors(a<const Node&>(), a<const Mesh&>()));
  gives<std::vector<Line>>(read_program(a<const Node&>(), a<Returns>()));
  gives<std::vector<Line>>(read_program(a<const Node&>()));
  gives<std::vector<std::string>>(check_program(a<const std::vector<Line>&>(), a<const Registry&>(), a<std::vector<std::string>>()));
  gives<std::vector<OwnOp>>(read_own_ops(a<const Node&>(), a<Registry&>()));
  gives<std::vector<GivenRules>>(read_given_rules(a<const Node&>(), a<Registry&>()));
}
#include "sim/scenario/interpreter.hpp"
void use_sim_scenario_interpreter() {
  static_assert(int(Interpreter::Releases::no) == 0 && int(Interpreter::Releases::yes) == 1);
  (void)Interpreter(a<Tracer&>(), a<Interpreter::Releases>());
  (void)Interpreter(a<Tracer&>());
  a<Interpreter&>().bind(a<const std::string&>(), a<Value>());
  gives<const Value*>(a<const Interpreter&>().find(a<const std::string&>()));
  a<Interpreter&>().forget(a<const std::string&>());
  a<Interpreter&>().execute(a<const Statement&>());
  gives<std::vector<std::vector<std::string>>>(last_uses(a<const std::vector<Line>&>(), a<const std::vector<std::string>&>()));
}
#include "sim/scenario/limits.hpp"
void use_sim_scenario_limits() {
  (void)kMaxFileBytes;
  (void)kMaxFileRecords;
  (void)kMaxYamlDocumentBytes;
  (void)kMaxRecordValues;
  (void)kMaxAliasExpansion;
  (void)kMaxNesting;
}
#include "sim/scenario/reader.hpp"
void use_sim_scenario_reader() {
  (void)ReadOptions{.mesh_sizes = a<std::vector<int>>()};
  (void)ReadOptions{a<std::vector<int>>()};
  gives<std::optional<Scenario>>(read_scenario(a<Document&>(), a<const Registry&>(), a<const ReadOptions&>()));
  gives<std::optional<Scenario>>(read_scenario(a<Document&>(), a<const Registry&>()));
  gives<Scenario>(parse_scenario(a<const std::string&>(), a<const Registry&>(), a<const ReadOptions&>()));
  gives<Scenario>(parse_scenario(a<const std::string&>(), a<const Registry&>()));
  gives<const std::vector<std::string>&>(fault_kind_names());
}
#include "sim/scenario/text.hpp"
void use_sim_scenario_text() {
  gives<std::string_view>(trimmed(a<std::string_view>()));
  gives<std::string>(lower_case(a<std::string_view>()));
  gives<std::vector<std::string_view>>(split_lines(a<std::string_view>()));
  gives<std::string>(joined(a<const std::vector<std::string>&>(), a<std::string_view>()));
  gives<std::string>(excerpt(a<std::string_view>()));
  gives<std::optional<Scalar>>(parse_number(a<std::string_view>()));
  gives<std::string>(decode_text(a<std::string>()));
}
#include "sim/scenario/tree_builder.hpp"
void use_sim_scenario_tree_builder() {
  a<TreeBuilder&>().open(a<Node>());
  gives<Node>(a<TreeBuilder&>().close());
  a<TreeBuilder&>().add(a<Node>());
  gives<bool>(a<const TreeBuilder&>().wants_key());
  a<TreeBuilder&>().key(a<std::string>(), a<int>());
  gives<const Node&>(a<const TreeBuilder&>().root());
}
#include "sim/scenario/writer.hpp"
void use_sim_scenario_writer() {
  gives<std::string>(to_yaml(a<const Scenario&>()));
  gives<std::string>(yaml_string(a<const std::string&>()));
}
#include "sim/spmd/spmd.hpp"
void use_sim_spmd_spmd() {
  gives<Site>(here(a<const char*>(), a<int>()));
  gives<Site>(here());
  (void)DTensor();
  gives<bool>(a<const DTensor&>().defined());
  gives<TensorSpec>(a<const DTensor&>().spec());
  gives<Tensor>(a<const DTensor&>().local(a<Site>()));
  gives<Tensor>(a<const DTensor&>().local());
  gives<Tensor>(a<const DTensor&>().full(a<Site>()));
  gives<Tensor>(a<const DTensor&>().full());
  gives<DTensor>(a<const DTensor&>().redistribute(a<const std::vector<Placement>&>(), a<Site>()));
  gives<DTensor>(a<const DTensor&>().redistribute(a<const std::vector<Placement>&>()));
  gives<const DTensor&>(a<const DTensor&>().named(a<std::string>()));
  (void)Rank(a<RankState&>());
  gives<int>(a<const Rank&>().index());
  gives<const Mesh&>(a<const Rank&>().mesh());
  gives<DTensor>(a<Rank&>().distribute(a<const Tensor&>(), a<const Mesh&>(), a<const std::vector<Placement>&>(), a<Site>()));
  gives<DTensor>(a<Rank&>().distribute(a<const Tensor&>(), a<const Mesh&>(), a<const std::vector<Placement>&>()));
  gives<DTensor>(a<Rank&>().from_local(a<const Tensor&>(), a<const Mesh&>(), a<const std::vector<Placement>&>(), a<const std::optional<std::vector<int64_t>>&>(), a<Site>()));
  gives<DTensor>(a<Rank&>().from_local(a<const Tensor&>(), a<const Mesh&>(), a<const std::vector<Placement>&>()));
  gives<DTensor>(a<Rank&>().call(a<std::string_view>(), a<const std::vector<Value>&>(), a<const std::vector<std::pair<std::string, Value>>&>(), a<Site>()));
  gives<DTensor>(a<Rank&>().call(a<std::string_view>(), a<const std::vector<Value>&>()));
  gives<std::vector<DTensor>>(a<Rank&>().call_many(a<std::string_view>(), a<const std::vector<Value>&>(), a<const std::vector<std::pair<std::string, Value>>&>(), a<Site>()));
  gives<std::vector<DTensor>>(a<Rank&>().call_many(a<std::string_view>(), a<const std::vector<Value>&>()));
  gives<Scalar>(a<Rank&>().call_number(a<std::string_view>(), a<const std::vector<Value>&>(), a<const std::vector<std::pair<std::string, Value>>&>(), a<Site>()));
  gives<Scalar>(a<Rank&>().call_number(a<std::string_view>(), a<const std::vector<Value>&>()));
  (void)LaunchOptions{.registry = a<const Registry*>(), .planner = a<Planner>(), .strict = a<bool>(), .seed = a<uint64_t>(), .schedule = a<std::optional<uint64_t>>(), .observer = a<ProgressObserver*>()};
  (void)LaunchOptions{a<const Registry*>(), a<Planner>(), a<bool>(), a<uint64_t>(), a<std::optional<uint64_t>>(), a<ProgressObserver*>()};
  (void)LaunchResult{.failure = a<std::optional<Failure>>(), .traffic = a<int64_t>()};
  (void)LaunchResult{a<std::optional<Failure>>(), a<int64_t>()};
  gives<std::string>(to_string(a<const LaunchResult&>()));
  gives<LaunchResult>(launch(a<Transport&>(), a<const Mesh&>(), a<FunctionRef<void (Rank&)>>(), a<const LaunchOptions&>()));
  gives<LaunchResult>(launch(a<Transport&>(), a<const Mesh&>(), a<FunctionRef<void (Rank&)>>()));
  gives<LaunchResult>(launch(a<const Mesh&>(), a<FunctionRef<void (Rank&)>>(), a<const LaunchOptions&>()));
  gives<LaunchResult>(launch(a<const Mesh&>(), a<FunctionRef<void (Rank&)>>()));
}
#include "sim/spmd/job.hpp"
void use_sim_spmd_job() {
  (void)Job(a<const MonitorOptions&>());
  (void)Job();
  gives<bool>(a<const Job&>().is_first());
  gives<LaunchResult>(a<Job&>().launch(a<const Mesh&>(), a<FunctionRef<void (Rank&)>>(), a<LaunchOptions>(), a<Site>()));
  gives<LaunchResult>(a<Job&>().launch(a<const Mesh&>(), a<FunctionRef<void (Rank&)>>()));
}
#include "sim/spmd/rank_state.hpp"
void use_sim_spmd_rank_state() {
  (void)RankState(a<Runtime&>(), a<Cohort&>(), a<uint64_t>());
  gives<Value>(a<RankState&>().invoke(a<std::string_view>(), a<const std::vector<Value>&>(), a<const std::vector<std::pair<std::string, Value>>&>(), a<Site>()));
  gives<DTensor>(a<RankState&>().adopt(a<const TensorSpec&>(), a<const Tensor&>(), a<Site>()));
  gives<DTensor>(a<RankState&>().wrap(a<const Value&>()));
  a<RankState&>().agree_on(a<const TensorSpec&>(), a<std::string_view>());
  a<RankState&>().require_equal_replicas(a<const Tensor&>(), a<const Mesh&>(), a<const std::vector<Placement>&>());
  (void)a<RankState&>().dispatcher;
  (void)a<RankState&>().rank;
  (void)a<RankState&>().seed;
  (void)a<RankState&>().visits;
  (void)a<RankState&>().handles;
}
#include "sim/suite/job_input.hpp"
void use_sim_suite_job_input() {
  gives<bool>(all_have_the_same(a<Transport&>(), a<const std::vector<Record>&>(), a<uint64_t>()));
  gives<bool>(all_have_the_same(a<Transport&>(), a<const std::vector<Record>&>()));
  gives<std::vector<Record>>(find_records_together(a<Transport&>(), a<const std::vector<std::string>&>()));
}
#include "sim/suite/job_setup.hpp"
void use_sim_suite_job_setup() {
  tune_process();
  gives<std::string>(agree_on_kernels(a<Transport&>()));
  gives<std::string>(common_kernel(a<const std::vector<std::string>&>()));
  share_cores(a<Transport&>(), a<std::optional<int>>());
  prepare_job(a<Transport&>(), a<std::optional<int>>());
  prepare_job(a<Transport&>());
}
#include "sim/suite/outcome.hpp"
void use_sim_suite_outcome() {
  (void)ScenarioOutcome{.result = a<ScenarioResult>(), .schedule = a<std::optional<uint64_t>>()};
  (void)ScenarioOutcome{a<ScenarioResult>(), a<std::optional<uint64_t>>()};
  a<ScenarioOutcome&>().drop_pictures();
  write_outcome(a<WireWriter&>(), a<const ScenarioOutcome&>());
  gives<ScenarioOutcome>(read_outcome(a<WireReader&>(), a<Planner>()));
}
#include "sim/suite/teams.hpp"
void use_sim_suite_teams() {
  (void)TeamRange{.first = a<int>(), .count = a<int>()};
  (void)TeamRange{a<int>(), a<int>()};
  gives<bool>(a<const TeamRange&>().has(a<int>()));
  gives<bool>(a<const TeamRange&>().operator==(a<const TeamRange&>()));
  (void)TeamPlanner(a<int>());
  gives<TeamRange>(a<TeamPlanner&>().assign(a<int>(), a<int64_t>()));
  gives<int64_t>(input_elements(a<const Scenario&>()));
  gives<int64_t>(estimate_work(a<const Scenario&>()));
}
#include "sim/suite/result_book.hpp"
void use_sim_suite_result_book() {
  (void)ResultBook(a<const std::vector<Record>&>(), a<Monitor&>(), a<Reporter*>(), a<ReportOptions>(), a<Planner>());
  a<ResultBook&>().expect(a<uint64_t>(), a<TeamRange>(), a<std::string>(), a<int>());
  a<ResultBook&>().set_running(a<uint64_t>(), a<std::shared_ptr<const Scenario>>());
  a<ResultBook&>().pass_over(a<uint64_t>(), a<Document::State>());
  a<ResultBook&>().add(a<uint64_t>(), a<ScenarioOutcome>());
  a<ResultBook&>().print_ready();
  gives<int>(a<ResultBook&>().close());
  a<ResultBook&>().on_note(a<std::string_view>());
  a<ResultBook&>().on_incident(a<const monitor::Incident&>());
}
#include "sim/suite/schedules.hpp"
void use_sim_suite_schedules() {
  gives<ScenarioOutcome>(run_schedules(a<ScenarioRunner&>(), a<const Scenario&>(), a<Transport&>(), a<const RunOptions&>(), a<int>()));
}
#include "sim/suite/suite.hpp"
void use_sim_suite_suite() {
  (void)SuiteOptions{.run = a<RunOptions>(), .read = a<ReadOptions>(), .report = a<ReportOptions>(), .filter = a<std::string>(), .schedules = a<int>()};
  (void)SuiteOptions{a<RunOptions>(), a<ReadOptions>(), a<ReportOptions>(), a<std::string>(), a<int>()};
  gives<int>(run_suite(a<const std::vector<Record>&>(), a<const Registry&>(), a<Monitor&>(), a<const SuiteOptions&>()));
}
#include "sim/verify/compare.hpp"
void use_sim_verify_compare() {
  (void)Difference{.got = a<Scalar>(), .want = a<Scalar>(), .tolerance = a<double>(), .count = a<int64_t>(), .positions = a<std::vector<int64_t>>()};
  (void)Difference{a<Scalar>(), a<Scalar>(), a<double>(), a<int64_t>(), a<std::vector<int64_t>>()};
  gives<std::optional<Difference>>(compare_output(a<const Registry&>(), a<const Call&>(), a<const std::vector<Assembled>&>(), a<int>(), a<const Assembled&>(), a<const Tensor&>()));
  gives<std::optional<Difference>>(compare_moved(a<const Assembled&>(), a<const Assembled&>(), a<int>()));
  gives<std::optional<Difference>>(compare_within(a<const Tensor&>(), a<const Tensor&>(), a<DType>()));
}
#include "sim/verify/line_report.hpp"
void use_sim_verify_line_report() {
  (void)Sighting{.name = a<std::string>(), .metadata = a<std::string>(), .shown = a<std::vector<Snapshot>>(), .shows_base = a<std::vector<bool>>()};
  (void)Sighting{a<std::string>(), a<std::string>(), a<std::vector<Snapshot>>(), a<std::vector<bool>>()};
  (void)LineReport{.line = a<int>(), .ranks = a<std::vector<int>>(), .steps = a<std::vector<Step>>(), .step_hashes = a<std::vector<uint64_t>>(), .cause = a<std::optional<Failure>>(), .kernel_failed = a<bool>(), .released = a<std::vector<int>>(), .before = a<std::vector<std::pair<std::string, Value>>>(), .after = a<std::vector<std::pair<std::string, Value>>>(), .sightings = a<std::vector<Sighting>>(), .is_remote = a<bool>()};
  (void)LineReport{a<int>(), a<std::vector<int>>(), a<std::vector<Step>>(), a<std::vector<uint64_t>>(), a<std::optional<Failure>>(), a<bool>(), a<std::vector<int>>(), a<std::vector<std::pair<std::string, Value>>>(), a<std::vector<std::pair<std::string, Value>>>(), a<std::vector<Sighting>>(), a<bool>()};
  hash_steps(a<LineReport&>());
  gives<std::string>(pack_reports(a<const std::vector<LineReport>&>()));
  unpack_reports(a<const std::string&>(), a<std::vector<LineReport>&>());
  gives<std::vector<Tensor>>(collect_pieces(a<const TensorSpec&>(), a<const std::vector<LineReport>&>(), a<FunctionRef<const std::vector<Tensor>&(const LineReport&)>>()));
}
#include "sim/verify/judge.hpp"
void use_sim_verify_judge() {
  (void)Judge(a<const Registry&>(), a<uint64_t>());
  a<Judge&>().verify(a<const Line*>(), a<const std::vector<LineReport>&>());
  gives<Tensor>(a<Judge&>().value(a<int>()));
  gives<Assembled>(read_pieces(a<const TensorSpec&>(), a<const std::vector<Tensor>&>(), a<const Tensor&>()));
  gives<Failure>(wrong_elements(a<const TensorSpec&>(), a<const Difference&>(), a<const std::string&>()));
}
#include "sim/verify/rank_program.hpp"
void use_sim_verify_rank_program() {
  (void)RankProgram(a<const Scenario&>(), a<uint64_t>(), a<Runtime&>(), a<Cohort*>());
  gives<LineReport>(a<RankProgram&>().make_inputs());
  gives<LineReport>(a<RankProgram&>().run_line(a<uint64_t>()));
  gives<LineReport>(a<RankProgram&>().show_expected());
  gives<Dispatcher&>(a<RankProgram&>().dispatcher());
  gives<DType>(a<const RankProgram&>().number_dtype(a<const std::string&>()));
  a<RankProgram&>().keep_results();
  gives<const std::vector<std::pair<std::string, TensorSpec>>&>(a<const RankProgram&>().results());
  gives<const Statement*>(majority_statement(a<const Line&>(), a<int>()));
  gives<uint64_t>(random_key_of(a<uint64_t>(), a<int>()));
  gives<std::vector<std::vector<int>>>(form_cohorts(a<const Scenario&>(), a<const std::vector<int>&>()));
}
#include "sim/verify/drift.hpp"
void use_sim_verify_drift() {
  (void)DriftMeter(a<const Scenario&>(), a<const Registry&>(), a<uint64_t>());
  a<DriftMeter&>().follow(a<const Line*>(), a<const LineReport&>(), a<Judge&>());
  gives<double>(a<const DriftMeter&>().largest());
}
#include "sim/verify/expectations.hpp"
void use_sim_verify_expectations() {
  check_expectations(a<const Scenario&>(), a<const std::vector<LineReport>&>(), a<Judge&>(), a<RankProgram&>());
  gives<bool>(ends_as_expected(a<const std::optional<ExpectedFailure>&>(), a<std::optional<Failure>&>()));
}
#include "sim/verify/memory_guard.hpp"
void use_sim_verify_memory_guard() {
  (void)MemoryGuard(a<const Scenario&>(), a<const Runtime&>(), a<int64_t>());
  a<MemoryGuard&>().grant(a<int64_t>());
  a<MemoryGuard&>().look_ahead();
}
#include "sim/verify/reduce.hpp"
void use_sim_verify_reduce() {
  gives<Assembled>(reduce_contributions(a<const TensorSpec&>(), a<const std::vector<Tensor>&>()));
  gives<double>(smallest_normal(a<DType>()));
}
#include "sim/verify/sensitivity.hpp"
void use_sim_verify_sensitivity() {
  (void)Sensitivity(a<const Registry&>(), a<const Call&>(), a<const std::vector<Assembled>&>(), a<int>(), a<const Tensor&>(), a<double>());
  gives<bool>(a<Sensitivity&>().probe());
  gives<double>(a<const Sensitivity&>().at(a<int64_t>()));
}
#include "tensor/element.hpp"
void use_tensor_element() {
  gives<int64_t>(truncate_to_int64(a<double>()));
  gives<float>(bfloat16_to_float(a<unsigned short>()));
  gives<unsigned short>(float_to_bfloat16(a<float>()));
  gives<float>(float16_to_float(a<unsigned short>()));
  gives<unsigned short>(float_to_float16(a<float>()));
  gives<Scalar>(load_element(a<const std::byte*>(), a<DType>()));
  store_element(a<std::byte*>(), a<DType>(), a<const Scalar&>());
}
#include "tensor/parallel.hpp"
void use_tensor_parallel() {
  gives<int>(thread_count());
  set_thread_count(a<int>());
  parallel_for(a<int64_t>(), a<FunctionRef<void (int64_t)>>());
  parallel_for(a<int64_t>(), a<int64_t>(), a<FunctionRef<void (int64_t)>>());
  on_this_thread_alone(a<FunctionRef<void ()>>());
}
#include "tensor/storage.hpp"
void use_tensor_storage() {
  gives<std::shared_ptr<void>>(allocate_storage(a<int64_t>()));
}
#include "tensor/suggest.hpp"
void use_tensor_suggest() {
  gives<std::string>(did_you_mean(a<std::string_view>(), a<const std::vector<std::string>&>()));
}
