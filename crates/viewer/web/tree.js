// Call trees, as the server sends them and as a saved page holds them.

/** Of both recordings together, so that what has vanished still has a width. @param {Amounts} amounts */
export function weightOf({ total }) {
  return total[0] + total[1];
}

/** Of the way to a child, as `PathHash::then`. @param {number} hash @param {number} key */
export function hashAfter(hash, key) {
  return (Math.imul(hash, 16777619) + key) >>> 0;
}

/**
 * @param {string} text As `answers/tree.rs` writes it.
 * @param {Label[]} labels
 * @param {(0 | 1 | null)[]} sides By part: the side that it counts for, if it is chosen.
 * @returns {TreeNode}
 */
export function decodeTree(text, labels, sides) {
  /** @type {number[]} */
  const numbers = JSON.parse(`[${text}]`);
  /** @type {TreeNode[]} */
  const nodes = [];
  for (let next = 0; next < numbers.length; ) {
    const parent = nodes.length === 0 ? null : nodes[nodes.length - numbers[next]];
    const label = parent && labels[numbers[next + 1]];
    const tallies = numbers[next + 2];
    next += 3;
    const hash = parent && label ? hashAfter(parent.hash, label.key) : 0;
    const total = /** @type {Pair} */ (parent && tallies === 0 ? parent.total : [0, 0]);
    /** @type {TreeNode} */
    const node = {
      label,
      parent,
      children: [],
      total,
      own: [0, 0],
      ending: 0,
      depth: parent ? parent.depth + 1 : 0,
      hash,
    };
    for (const end = next + 4 * tallies; next < end; next += 4) {
      const side = sides[numbers[next]];
      if (side === null) continue;
      node.total[side] += numbers[next + 1];
      node.own[side] += numbers[next + 2];
      node.ending += numbers[next + 3];
    }
    if (weightOf(node) > 0) parent?.children.push(node);
    nodes.push(node);
  }
  return nodes[0];
}

/** The weight of a node's callees that are not among `shown`. @param {TreeNode} node @param {TreeNode[]} shown */
export function weightBeyond(node, shown) {
  return shown.reduce((rest, child) => rest - weightOf(child), weightOf(node) - node.ending);
}

/** As far as the keys lead. For a thread that is not there, the busiest is taken. @param {TreeNode} root @param {number[]} keys */
export function follow(root, keys) {
  let node = root;
  for (const key of keys) {
    const threads = node.children.filter((child) => child.label?.kind === "thread");
    const child =
      node.children.find((child) => child.label?.key === key) ?? threads.sort((a, b) => weightOf(b) - weightOf(a))[0];
    if (!child) break;
    node = child;
  }
  return node;
}

/** From the root to a node. @param {TreeNode} node */
export function wayTo(node) {
  const way = [];
  for (let step = /** @type {TreeNode | null} */ (node); step; step = step.parent) way.push(step);
  return way.reverse();
}
