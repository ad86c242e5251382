// Graphs of kernels, built node by node.
#include <algorithm>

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
    order.push_back(ready->second);
    waiting.erase(ready->first);
  }
  return order;
}

}  // namespace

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
      for (const GraphNode &step : *steps) step.action();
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
