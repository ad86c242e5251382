// Graphs of kernels, built node by node.
#include <algorithm>
#include <cstring>

#include "driver/driver.h"
#include "driver/queue.h"

namespace sim {
namespace {

// Of the nodes that are ready, the newest goes first, which shows a missing dependency.
std::vector<GraphNode> in_running_order(std::map<Handle, GraphNode> waiting) {
  std::vector<GraphNode> order;
  auto is_waiting = [&](Handle node) { return waiting.count(node) != 0; };
  while (!waiting.empty()) {
    auto ready = std::find_if(waiting.rbegin(), waiting.rend(), [&](const auto &node) {
      return std::none_of(node.second.after.begin(), node.second.after.end(), is_waiting);
    });
    require(ready != waiting.rend(), kInvalidValue, "the graph has a cycle");
    order.push_back(ready->second);
    waiting.erase(ready->first);
  }
  return order;
}

// CUgraphEdgeData
struct Edge {
  uint8_t from_port, to_port, type, reserved[5];
};

void add_edge(Graph &graph, Handle from, Handle to, const Edge &edge) {
  constexpr Edge kOrdinary = {}, kProgrammatic = {1, 0, 1, {}};
  bool is_programmatic = !std::memcmp(&edge, &kProgrammatic, sizeof edge);
  require(is_programmatic || !std::memcmp(&edge, &kOrdinary, sizeof edge), kNotSupported,
          "only ordinary and programmatic edges are simulated");
  require(graph.nodes.count(from) && graph.nodes.count(to), kInvalidValue,
          "a dependency is no node of this graph");
  GraphNode &node = graph.nodes.at(to);
  require(!std::count(node.after.begin(), node.after.end(), from), kInvalidValue,
          "the edge exists already");
  node.after.push_back(from);
  node.starts_early |= is_programmatic;
}

Status add_dependencies(Handle graph, const Handle *from, const Handle *to, const Edge *edges,
                        size_t count) {
  return api_call("cuGraphAddDependencies", [&] {
    for (size_t i = 0; i < count; ++i)
      add_edge(*driver().graphs[graph], from[i], to[i], edges ? edges[i] : Edge{});
  });
}

}  // namespace

// dlsym calls this, and so finds nothing in a driver that is older than CUDA 12.3.
extern "C" decltype(add_dependencies) *find_add_dependencies() {
  const char *version = std::getenv("HEXIR_SIM_DRIVER");
  return version && std::atoi(version) < 12030 ? nullptr : add_dependencies;
}

SIM_EXPORT __attribute__((ifunc("find_add_dependencies"))) Status
cuGraphAddDependencies_v2(Handle, const Handle *, const Handle *, const Edge *, size_t);

SIM_EXPORT Status cuGraphCreate(Handle *graph, unsigned flags) {
  return api_call(__func__, [&] {
    require(graph && flags == 0, kInvalidValue, "bad arguments");
    *graph = driver().graphs.add({current_device().ordinal});
  });
}

SIM_EXPORT Status cuGraphAddKernelNode(Handle *node, Handle graph, const Handle *dependencies,
                                       size_t count, const KernelCall *call) {
  return api_call(__func__, [&] {
    std::map<Handle, GraphNode> &nodes = driver().graphs[graph]->nodes;
    GraphNode added{
        new_handle(), {dependencies, dependencies + count}, prepare_launch(pointee(call))};
    for (Handle earlier : added.after) {
      require(nodes.count(earlier), kInvalidValue, "a dependency is no node of this graph");
    }
    pointee(node) = added.handle;
    nodes[*node] = std::move(added);
  });
}

SIM_EXPORT Status cuGraphInstantiateWithFlags(Handle *executable, Handle graph, uint64_t) {
  return api_call(__func__, [&] {
    Handle &result = pointee(executable);
    auto steps =
        std::make_shared<std::vector<GraphNode>>(in_running_order(driver().graphs[graph]->nodes));
    result = driver().executable_graphs.add({current_device().ordinal, graph, steps});
  });
}

// Launches that are already queued keep the old arguments.
SIM_EXPORT Status cuGraphExecKernelNodeSetParams(Handle executable, Handle node,
                                                 const KernelCall *call) {
  return api_call(__func__, [&] {
    ExecutableGraph &graph = *driver().executable_graphs[executable];
    driver().graphs[graph.source];  // The node dies with its graph.
    if (graph.steps.use_count() > 1)
      graph.steps = std::make_shared<std::vector<GraphNode>>(*graph.steps);
    auto step = std::find_if(graph.steps->begin(), graph.steps->end(),
                             [&](const GraphNode &step) { return step.handle == node; });
    require(step != graph.steps->end(), kInvalidValue, "the node is not of this graph");
    step->action = prepare_launch(pointee(call));
  });
}

SIM_EXPORT Status cuGraphLaunch(Handle executable, Handle stream_handle) {
  return api_call(__func__, [&] {
    ExecutableGraph &graph = *driver().executable_graphs[executable];
    std::shared_ptr<Stream> stream = stream_for(stream_handle);
    Action replay = [steps = graph.steps] {
      ++driver().counters.graph_launches;
      for (const GraphNode &step : *steps) step.action(step.starts_early);
    };
    // An executable graph never overlaps itself.
    submit(stream, replay, "a graph", {graph.last_launch});
    graph.last_launch = end_of(stream);
  });
}

SIM_EXPORT Status cuGraphDestroy(Handle graph) {
  return api_call(__func__, CallKind::kRelease, [&] { driver().graphs.remove(graph); });
}

SIM_EXPORT Status cuGraphExecDestroy(Handle executable) {
  return api_call(__func__, CallKind::kRelease,
                  [&] { driver().executable_graphs.remove(executable); });
}

}  // namespace sim
