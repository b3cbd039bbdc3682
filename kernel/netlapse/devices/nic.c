// SPDX-License-Identifier: GPL-2.0
/*
 * Ethernet cards. A frame goes to the engine the moment the stack hands it
 * over, and the card works out when the link will have sent it. It takes no
 * more than keeps the link busy, so the queue that builds up is the qdisc.
 */
#include <linux/bpf.h>
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/hrtimer.h>
#include <linux/if_vlan.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/netdevice.h>
#include <linux/rtnetlink.h>
#include <linux/tcp.h>
#include <linux/xarray.h>
#include <net/checksum.h>
#include <net/ip.h>
#include <net/sch_generic.h>

#include "../devices.h"
#include "nic.h"

/* In full frames: what the card takes from the qdisc, and from senders that bypass that. */
#define DEPTH_FRAMES	2
#define TX_RING_FRAMES	1024

/* The longest that one TCP super-packet may keep the link. */
#define MAX_BURST_NS	NSEC_PER_MSEC

/* A byte's bits, times the nanoseconds in a second. */
#define BIT_NANOS	(8ULL * NSEC_PER_SEC)

#define RX_RING_FRAMES	8192

/* IEEE 802.1Qbb. A card has one queue, which is the first class. */
#define PFC_OPCODE	0x0101
#define QUANTUM_BYTES	64

struct pfc_frame {
	struct ethhdr header;
	__be16 opcode, classes, quanta[8];
} __packed;

#define OFFLOADS	(NETIF_F_SG | NETIF_F_FRAGLIST | NETIF_F_HW_CSUM | NETIF_F_RXCSUM | \
			 NETIF_F_TSO | NETIF_F_TSO6 | NETIF_F_TSO_ECN | NETIF_F_GSO_ACCECN)

struct nic {
	struct net_device *dev;
	u16 port;
	u64 rate;
	u64 frame_time;		/* of a full one, in nanoseconds */
	u64 idle_at;		/* when the link will have sent all it was given */
	u64 fraction;		/* and this many nanoseconds more, over `rate` */
	u64 paused_until;
	struct hrtimer wake;
	struct bpf_prog *xdp;

	/* What the engine was last told, and of which qdisc. */
	struct gnet_stats_queue told;
	const struct Qdisc *told_of;

	/* Needs no lock: nothing interrupts a list operation. */
	struct sk_buff_head received;
	struct napi_struct napi;
};

static DEFINE_XARRAY(ports);

/* Keeps fractions of a nanosecond as the link does, or the two would drift apart. */
static void occupy_link(struct nic *nic, u32 size)
{
	u64 work = size * BIT_NANOS + nic->fraction;

	nic->idle_at += div64_u64_rem(work, nic->rate, &nic->fraction);
}

static void *begin_frame(struct nic *nic, u32 size)
{
	if (nic->rate)
		occupy_link(nic, size);
	nic->dev->stats.tx_packets++;
	nic->dev->stats.tx_bytes += size;
	return nl_emit(NL_FRAME, nic->port, size);
}

/* The checksum field must hold the sum of the pseudo-header. */
static void finish_checksum(const struct sk_buff *skb, void *frame, u32 size)
{
	u32 start = skb_checksum_start_offset(skb);
	__sum16 sum = csum_fold(csum_partial(frame + start, size - start, 0));

	/* To UDP, zero means that there is no checksum. */
	if (!sum && skb->csum_offset != offsetof(struct tcphdr, check))
		sum = CSUM_MANGLED_0;
	*(__sum16 *)(frame + start + skb->csum_offset) = sum;
}

static void send_whole(struct nic *nic, const struct sk_buff *skb)
{
	void *frame = begin_frame(nic, skb->len);

	skb_copy_bits(skb, 0, frame, skb->len);
	if (skb->ip_summed == CHECKSUM_PARTIAL)
		finish_checksum(skb, frame, skb->len);
}

static void fit_ip_header(const struct sk_buff *skb, void *frame, u32 size, u32 index)
{
	u32 start = skb_network_offset(skb);

	if (skb_is_gso_v6(skb)) {
		struct ipv6hdr *ip = frame + start;

		ip->payload_len = htons(size - start - sizeof(*ip));
	} else {
		struct iphdr *ip = frame + start;

		ip->tot_len = htons(size - start);
		be16_add_cpu(&ip->id, index);
		ip_send_check(ip);
	}
}

static void fit_tcp_header(const struct sk_buff *skb, void *frame, u32 size, u32 sent, bool last)
{
	u32 start = skb_transport_offset(skb);
	struct tcphdr *tcp = frame + start;
	__wsum longer_by = (__force __wsum)htonl(skb->len - size);

	be32_add_cpu(&tcp->seq, sent);
	if (sent && !(skb_shinfo(skb)->gso_type & SKB_GSO_TCP_ACCECN))
		tcp->cwr = 0;
	if (!last) {
		tcp->fin = 0;
		tcp->psh = 0;
	}
	/* The stack summed a pseudo-header with the whole super-packet's length. */
	tcp->check = ~csum_fold(csum_sub(csum_unfold(tcp->check), longer_by));
}

static void send_segments(struct nic *nic, const struct sk_buff *skb)
{
	u32 headers = skb_tcp_all_headers(skb);
	u32 total = skb->len - headers;
	u32 sent = 0, index = 0, start = skb_transport_offset(skb);
	u8 room[128] __aligned(8);

	do {
		u32 payload = min_t(u32, total - sent, skb_shinfo(skb)->gso_size);
		u32 size = headers + payload;
		void *frame = begin_frame(nic, size);
		/* Reading the outbox back would wait for lines that another CPU holds. */
		void *head = headers <= sizeof(room) ? room : frame;
		struct tcphdr *tcp = head + start;

		memcpy(head, skb->data, headers);
		fit_ip_header(skb, head, size, index++);
		fit_tcp_header(skb, head, size, sent, sent + payload == total);
		tcp->check = csum_fold(skb_checksum(skb, headers + sent, payload,
						    csum_partial(tcp, headers - start, 0)));
		if (head != frame)
			memcpy(frame, head, headers);
		skb_copy_bits(skb, headers + sent, frame + headers, payload);
		sent += payload;
	} while (sent < total);
}

/* Takes no lock and so no time: a run is the same whether or not it is sampled. */
static void report_queue(struct nic *nic)
{
	struct gnet_stats_queue now = {};
	struct nl_queue report;
	struct Qdisc *qdisc;

	if (!nl_is_sampling())
		return;
	qdisc = rcu_dereference_raw(netdev_get_tx_queue(nic->dev, 0)->qdisc_sleeping);
	gnet_stats_add_queue(&now, qdisc->cpu_qstats, &qdisc->qstats);
	now.qlen = qdisc_qlen_sum(qdisc);
	/* A new qdisc counts from zero, and may have the address of an old one. */
	if (qdisc != nic->told_of || now.drops < nic->told.drops)
		nic->told.drops = 0;
	nic->told_of = qdisc;
	if (now.qlen == nic->told.qlen && now.backlog == nic->told.backlog &&
	    now.drops == nic->told.drops)
		return;
	report = (struct nl_queue){ now.qlen, now.backlog, now.drops - nic->told.drops };
	nic->told = now;
	memcpy(nl_emit(NL_QUEUE, nic->port, sizeof(report)), &report, sizeof(report));
}

/* Stops the qdisc as byte queue limits do, which leaves the ring open to XDP and the like. */
static void hold_back(struct nic *nic, u64 backlog)
{
	/* Waking late saves timers; what is left covers a delayed softirq. */
	u64 left = min(backlog, nic->frame_time / 2);

	set_bit(__QUEUE_STATE_STACK_XOFF, &netdev_get_tx_queue(nic->dev, 0)->state);
	if (backlog > TX_RING_FRAMES * nic->frame_time)
		netif_stop_queue(nic->dev);
	hrtimer_start(&nic->wake, backlog - left, HRTIMER_MODE_REL_PINNED);
}

static netdev_tx_t nic_transmit(struct sk_buff *skb, struct net_device *dev)
{
	struct nic *nic = netdev_priv(dev);
	u64 now, backlog;

	skb_tx_timestamp(skb);
	now = nl_now();
	if (nic->idle_at < now) {
		nic->idle_at = now;
		nic->fraction = 0;
	}
	if (skb_is_gso(skb))
		send_segments(nic, skb);
	else
		send_whole(nic, skb);
	report_queue(nic);

	backlog = nic->idle_at - now;
	if (nic->rate && backlog > DEPTH_FRAMES * nic->frame_time)
		hold_back(nic, backlog);

	/* Senders are held back by what they have in the qdisc, which is nearly all. */
	dev_consume_skb_any(skb);
	return NETDEV_TX_OK;
}

static enum hrtimer_restart nic_wake(struct hrtimer *timer)
{
	struct nic *nic = container_of(timer, struct nic, wake);
	struct netdev_queue *queue = netdev_get_tx_queue(nic->dev, 0);

	/* The qdisc has only grown since the card stopped, so this is its peak. */
	report_queue(nic);
	clear_bit(__QUEUE_STATE_STACK_XOFF, &queue->state);
	netif_tx_start_queue(queue);
	netif_schedule_queue(queue);
	return HRTIMER_NORESTART;
}

/* Packets from taps and packet sockets can be laid out in any way. */
static bool can_segment(const struct sk_buff *skb)
{
	return skb_is_gso_tcp(skb) && skb->ip_summed == CHECKSUM_PARTIAL &&
	       skb_checksum_start_offset(skb) == skb_transport_offset(skb) &&
	       skb->csum_offset == offsetof(struct tcphdr, check) &&
	       skb_transport_offset(skb) + sizeof(struct tcphdr) <= skb_headlen(skb) &&
	       skb_tcp_all_headers(skb) <= skb_headlen(skb) &&
	       ip_hdr(skb)->version == (skb_is_gso_v6(skb) ? 6 : 4);
}

static netdev_features_t nic_features_check(struct sk_buff *skb, struct net_device *dev,
					    netdev_features_t features)
{
	if (skb_is_gso(skb) && !can_segment(skb))
		features &= ~NETIF_F_GSO_MASK;
	return vlan_features_check(skb, features);
}

/* The link itself waits out a pause, so what it has yet to send ends that much later. */
static void take_pause(struct nic *nic, const struct pfc_frame *frame)
{
	u64 now = nl_now(), from = max(now, nic->paused_until);
	u64 unsent = max(nic->idle_at, from) - from;

	if (!nic->rate || frame->opcode != htons(PFC_OPCODE) || !(frame->classes & htons(1)))
		return;
	nic->paused_until = now + DIV64_U64_ROUND_UP(ntohs(frame->quanta[0]) * QUANTUM_BYTES *
						     BIT_NANOS, nic->rate);
	nic->idle_at = nic->paused_until + unsent;
	hold_back(nic, nic->idle_at - now);
}

void nl_nic_receive(u16 port, const void *data, u32 size)
{
	struct nic *nic = xa_load(&ports, port);
	struct sk_buff *skb = NULL;

	if (!nic || !netif_running(nic->dev) || !netif_carrier_ok(nic->dev) || size < ETH_HLEN)
		return;
	if (((const struct ethhdr *)data)->h_proto == htons(ETH_P_PAUSE) &&
	    size >= sizeof(struct pfc_frame))
		return take_pause(nic, data);
	if (skb_queue_len(&nic->received) < RX_RING_FRAMES)
		skb = __netdev_alloc_skb_ip_align(nic->dev, size, GFP_ATOMIC | __GFP_NOWARN);
	if (!skb) {
		nic->dev->stats.rx_missed_errors++;
		return;
	}
	skb_put_data(skb, data, size);
	__skb_queue_tail(&nic->received, skb);
	napi_schedule(&nic->napi);
}

/* Before GRO, as in a driver with XDP of its own. */
static bool passes_xdp(struct nic *nic, struct sk_buff **skb)
{
	guard(rcu)();
	skb_reset_network_header(*skb);
	skb_reset_mac_len(*skb);
	return do_xdp_generic(nic->xdp, skb) == XDP_PASS;
}

static int nic_bpf(struct net_device *dev, struct netdev_bpf *request)
{
	struct nic *nic = netdev_priv(dev);
	struct bpf_prog *old;

	if (request->command != XDP_SETUP_PROG)
		return -EOPNOTSUPP;
	old = xchg(&nic->xdp, request->prog);
	if (old)
		bpf_prog_put(old);
	return 0;
}

static int nic_poll(struct napi_struct *napi, int budget)
{
	struct nic *nic = container_of(napi, struct nic, napi);
	struct net_device *dev = nic->dev;
	struct sk_buff *skb;
	int done = 0;

	while (done < budget && (skb = __skb_dequeue(&nic->received))) {
		dev->stats.rx_packets++;
		dev->stats.rx_bytes += skb->len;
		skb->protocol = eth_type_trans(skb, dev);
		/* It is off once any link may damage a frame. */
		if (dev->features & NETIF_F_RXCSUM)
			skb->ip_summed = CHECKSUM_UNNECESSARY;
		if (!nic->xdp || passes_xdp(nic, &skb))
			napi_gro_receive(napi, skb);
		done++;
	}
	if (done < budget)
		napi_complete_done(napi, done);
	return done;
}

static int nic_open(struct net_device *dev)
{
	struct nic *nic = netdev_priv(dev);

	napi_enable(&nic->napi);
	clear_bit(__QUEUE_STATE_STACK_XOFF, &netdev_get_tx_queue(dev, 0)->state);
	netif_start_queue(dev);
	return 0;
}

static int nic_stop(struct net_device *dev)
{
	struct nic *nic = netdev_priv(dev);

	hrtimer_cancel(&nic->wake);
	netif_stop_queue(dev);
	napi_disable(&nic->napi);
	__skb_queue_purge(&nic->received);
	report_queue(nic);
	return 0;
}

static const struct net_device_ops nic_operations = {
	.ndo_open		= nic_open,
	.ndo_stop		= nic_stop,
	.ndo_start_xmit		= nic_transmit,
	.ndo_features_check	= nic_features_check,
	.ndo_bpf		= nic_bpf,
	.ndo_set_mac_address	= eth_mac_addr,
	.ndo_validate_addr	= eth_validate_addr,
};

static void nic_get_drvinfo(struct net_device *dev, struct ethtool_drvinfo *info)
{
	strscpy(info->driver, "netlapse");
}

static int nic_get_link_ksettings(struct net_device *dev, struct ethtool_link_ksettings *link)
{
	const struct nic *nic = netdev_priv(dev);

	link->base.speed = nic->rate ? clamp_t(u64, nic->rate / 1000000, 1, INT_MAX) :
				       SPEED_UNKNOWN;
	link->base.duplex = DUPLEX_FULL;
	link->base.port = PORT_OTHER;
	link->base.autoneg = AUTONEG_DISABLE;
	return 0;
}

static const struct ethtool_ops nic_ethtool_operations = {
	.get_drvinfo		= nic_get_drvinfo,
	.get_link		= ethtool_op_get_link,
	.get_link_ksettings	= nic_get_link_ksettings,
	.get_ts_info		= ethtool_op_get_ts_info,
};

static void set_link(struct nic *nic, const struct nl_nic *settings)
{
	struct net_device *dev = nic->dev;
	u64 frame_time;

	nic->rate = settings->rate;
	nic->fraction = 0;
	frame_time = nic->rate ? div64_u64((dev->max_mtu + ETH_HLEN) * BIT_NANOS, nic->rate) : 0;
	nic->frame_time = frame_time;
	WRITE_ONCE(dev->gso_max_segs,
		   clamp_t(u64, MAX_BURST_NS / (frame_time ?: 1), 1, GSO_MAX_SEGS));

	if (settings->carrier)
		netif_carrier_on(dev);
	else
		netif_carrier_off(dev);
	/* Left to itself, the stack may take a second to notice. */
	linkwatch_sync_dev(dev);
}

static struct nic *make_nic(const struct nl_nic *settings)
{
	struct net_device *dev;
	struct nic *nic;

	dev = alloc_netdev(sizeof(*nic), settings->name, NET_NAME_PREDICTABLE, ether_setup);
	if (!dev)
		return NULL;
	dev->netdev_ops = &nic_operations;
	dev->ethtool_ops = &nic_ethtool_operations;
	dev->hw_features = OFFLOADS;
	dev->features = OFFLOADS | NETIF_F_HIGHDMA;
	dev->vlan_features = dev->features;
	dev->xdp_features = NETDEV_XDP_ACT_BASIC | NETDEV_XDP_ACT_REDIRECT;
	dev->priv_flags |= IFF_LIVE_ADDR_CHANGE;
	dev->mtu = settings->mtu;
	dev->max_mtu = settings->mtu;
	eth_hw_addr_set(dev, settings->mac);
	/* Only a carrier that comes on makes the state UP rather than UNKNOWN. */
	netif_carrier_off(dev);

	nic = netdev_priv(dev);
	nic->dev = dev;
	nic->port = settings->port;
	__skb_queue_head_init(&nic->received);
	hrtimer_setup(&nic->wake, nic_wake, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED);
	netif_napi_add(dev, &nic->napi, nic_poll);
	return nic;
}

int nl_nic_add(const struct nl_nic *settings)
{
	struct nic *nic;
	int error;

	if (!memchr(settings->name, 0, sizeof(settings->name)) || !dev_valid_name(settings->name) ||
	    settings->mtu < ETH_MIN_MTU || settings->mtu > ETH_MAX_MTU ||
	    !is_valid_ether_addr(settings->mac))
		return -EINVAL;
	nic = make_nic(settings);
	if (!nic)
		return -ENOMEM;

	rtnl_lock();
	error = xa_insert(&ports, nic->port, nic, GFP_KERNEL);
	if (!error) {
		error = register_netdevice(nic->dev);
		if (error)
			xa_erase(&ports, nic->port);
		else
			set_link(nic, settings);
	}
	rtnl_unlock();
	if (error)
		free_netdev(nic->dev);
	return error;
}

int nl_nic_set(const struct nl_nic *settings)
{
	struct nic *nic;

	rtnl_lock();
	nic = xa_load(&ports, settings->port);
	if (nic)
		set_link(nic, settings);
	rtnl_unlock();
	return nic ? 0 : -ENODEV;
}
