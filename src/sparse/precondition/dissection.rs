//! George's automatic nested dissection: a level of a breadth-first search separates a graph, and the parts are
//! separated in turn. Unknowns in different parts never depend on each other, so chains of dependencies are short.

use crate::sparse::host::HostCsr;

/// A graph that cannot be halved is left whole after so many cuts, which bounds the time.
const DEEPEST: usize = 48;

/// The depth of each node's separator, for a `graph` whose pattern is symmetric. The nodes are to be eliminated from
/// the deepest up.
pub fn depths(graph: &HostCsr) -> Vec<usize> {
    let mut dissection = Dissection {
        graph,
        depths: vec![DEEPEST; graph.rows()],
        visits: vec![0; graph.rows()],
        searches: 0,
    };
    let mut left: Vec<_> = (0..graph.rows()).collect();
    for depth in 0..DEEPEST {
        let earlier = dissection.searches;
        for &node in &left {
            if dissection.visits[node] <= earlier {
                dissection.separate(node, depth);
            }
        }
        left.retain(|&node| dissection.depths[node] == DEEPEST);
    }
    dissection.depths
}

struct Dissection<'a> {
    graph: &'a HostCsr,
    /// [`DEEPEST`] for a node that is in no separator yet.
    depths: Vec<usize>,
    /// The last search that reached each node.
    visits: Vec<usize>,
    searches: usize,
}

impl Dissection<'_> {
    /// Gives `depth` to a separator of the part that holds `node`, or to all of a part that has none.
    fn separate(&mut self, node: usize, depth: usize) {
        // From the rim, the levels are many and so are narrow.
        let (nodes, _) = self.search(node);
        let (nodes, starts) = self.search(nodes[nodes.len() - 1]);
        let separator = match starts.len() {
            ..=2 => &nodes[..],
            count => {
                let level = (starts.partition_point(|&start| start <= nodes.len() / 2) - 1)
                    .clamp(1, count - 2);
                &nodes[starts[level]..starts[level + 1]]
            }
        };
        separator.iter().for_each(|&node| self.depths[node] = depth);
    }

    /// The nodes of the part that holds `root` by their distance from it, and where those of each distance start.
    fn search(&mut self, root: usize) -> (Vec<usize>, Vec<usize>) {
        self.searches += 1;
        self.visits[root] = self.searches;
        let (mut nodes, mut starts, mut start) = (vec![root], Vec::new(), 0);
        while start < nodes.len() {
            starts.push(start);
            for place in std::mem::replace(&mut start, nodes.len())..nodes.len() {
                for (next, _) in self.graph.row(nodes[place]) {
                    if self.depths[next] == DEEPEST && self.visits[next] < self.searches {
                        self.visits[next] = self.searches;
                        nodes.push(next);
                    }
                }
            }
        }
        (nodes, starts)
    }
}
