use tallow_kernels::{Cell, Recurrent};

use super::proto::{Attribute, Graph};

/// One step from the columns of `state` that begin at `start`. It returns the output, and then an LSTM's cell.
pub fn step(graph: &mut Graph, layer: &Recurrent, tensors: &[String], input: &str, start: usize) -> Vec<String> {
    let part = |graph: &mut Graph, value: &str, start: usize, index: usize| {
        graph.columns(value, start + index * layer.hidden..start + (index + 1) * layer.hidden)
    };
    let hidden = part(graph, "state", start, 0);
    let [of_input, of_state] = [(input, 0), (&hidden, 1)].map(|(value, side)| {
        graph.node("Gemm", &[value, &tensors[side], &tensors[2 + side]], [Attribute::integer("transB", 1)])
    });
    let sums = graph.node("Add", &[&of_input, &of_state], []);
    let gate = |graph: &mut Graph, function: &str, index: usize| {
        let sum = part(graph, &sums, 0, index);
        graph.node(function, &[&sum], [])
    };
    let plus_product = |graph: &mut Graph, sum: &str, factors: [&str; 2]| {
        let product = graph.node("Mul", &factors, []);
        graph.node("Add", &[sum, &product], [])
    };
    let [first, second] = [0, 1].map(|index| gate(graph, "Sigmoid", index));
    match layer.cell {
        Cell::Lstm => {
            let (new, output, cell) =
                (gate(graph, "Tanh", 2), gate(graph, "Sigmoid", 3), part(graph, "state", start, 1));
            let kept = graph.node("Mul", &[&second, &cell], []);
            let cell = plus_product(graph, &kept, [&first, &new]);
            let squashed = graph.node("Tanh", &[&cell], []);
            vec![graph.node("Mul", &[&output, &squashed], []), cell]
        }
        Cell::Gru => {
            let [of_input, of_state] = [of_input, of_state].map(|sums| part(graph, &sums, 0, 2));
            let sum = plus_product(graph, &of_input, [&first, &of_state]);
            let new = graph.node("Tanh", &[&sum], []);
            let gap = graph.node("Sub", &[&hidden, &new], []);
            vec![plus_product(graph, &new, [&second, &gap])]
        }
    }
}
